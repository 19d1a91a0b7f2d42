#include "vision/picture_files.h"

#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "codecs/picture.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

bool holds_picture(const std::string& path) {
  try {
    return is_picture(MappedFile::open(path)->bytes());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool has_ending(const std::string& path, std::initializer_list<std::string_view> endings) {
  return std::ranges::count(endings, lowered(fs::path(path).extension().string())) > 0;
}

bool has_picture_ending(const std::string& path) {
  return has_ending(path,
                    {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif"});
}

bool is_picture(std::string_view bytes) {
  const PictureFormat format = picture_format(bytes);
  return format == PictureFormat::jpeg || format == PictureFormat::png;
}

void PictureList::add_file(std::string_view path) {
  const std::string_view folder = path.substr(0, path.rfind('/') + 1);
  if (folders_.empty() || folders_.back().path != folder) folders_.push_back({size(), std::string(folder)});
  path.remove_prefix(folder.size());
  auto* name = static_cast<char*>(text_->allocate(path.size() + 1, 1));
  *std::ranges::copy(path, name).out = '\0';
  names_.push_back(name);
}

void PictureList::add_folder(const std::string& folder) {
  const std::ptrdiff_t first = std::ssize(names_);
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string path = entry->path();
    if (entry->path().filename().string().starts_with('.')) continue;
    if (has_picture_ending(path) || holds_picture(path)) add_file(path);
  }
  require(!error, "cannot read the folder {}: {}", quote(folder), error.message());
  require(std::ssize(names_) > first,
          "the folder {} has no JPEG or PNG pictures; its subfolders are not read", quote(folder));
  std::sort(names_.begin() + first, names_.end(), std::less<std::string_view>());
}

const std::string& PictureList::folder(size_t index) const {
  return std::prev(std::ranges::upper_bound(folders_, index, {}, &Folder::first))->path;
}

Strings list_pictures(const std::string& folder) {
  PictureList list;
  list.add_folder(folder);
  Strings paths;
  for (size_t i = 0; i < list.size(); ++i) paths.push_back(list[i]);
  return paths;
}

}  // namespace thaw::core
