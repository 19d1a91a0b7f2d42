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

Strings list_pictures(const std::string& folder) {
  Strings paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string path = entry->path();
    if (entry->path().filename().string().starts_with('.')) continue;
    if (has_picture_ending(path) || holds_picture(path)) paths.push_back(path);
  }
  require(!error, "cannot read the folder {}: {}", quote(folder), error.message());
  require(!paths.empty(), "the folder {} has no JPEG or PNG pictures", quote(folder));
  std::ranges::sort(paths);
  return paths;
}

}  // namespace thaw::core
