#include "cli/drawings.h"

#include <filesystem>
#include <set>

#include "base/text.h"
#include "cli/output.h"
#include "codecs/picture.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

bool is_jpeg_name(const std::string& path) { return has_ending(path, {".jpg", ".jpeg"}); }
bool is_picture_name(const std::string& path) { return is_jpeg_name(path) || has_ending(path, {".png"}); }

}  // namespace

Drawings::Drawings(std::string path, const Feeds& feeds) : path_(std::move(path)) {
  require(!feeds.pictures().empty(), "--draw needs a picture to draw on; feed one, or leave it out");
  std::error_code absent;
  const bool names_folder = path_.ends_with('/') || fs::is_directory(path_, absent);
  is_folder_ = names_folder || !feeds.is_single_picture();
  if (is_folder_) {
    require(names_folder || (!is_picture_name(path_) && !fs::exists(path_, absent)),
            "--draw takes a folder when there are several pictures, and {} names a file", quote(path_));
  } else {
    require(is_picture_name(path_), "--draw takes a file that ends in .png or .jpg, or a folder, not {}",
            quote(path_));
    check_can_save(path_);
  }
  check_targets(feeds.pictures());
}

void Drawings::check_targets(const PictureList& pictures) const {
  // There may be millions, so only the paths that share a hash are kept.
  const std::hash<std::string> hash;
  std::vector<size_t> hashes(pictures.size());
  for (size_t i = 0; i < pictures.size(); ++i) hashes[i] = hash(path_for(pictures[i]));
  std::ranges::sort(hashes);
  std::set<std::string> targets;
  for (size_t i = 0; i < pictures.size(); ++i) {
    const std::string target = path_for(pictures[i]);
    std::error_code absent;
    require(!fs::equivalent(target, pictures[i], absent),
            "--draw would replace the picture {}; choose another place", quote(pictures[i]));
    require(std::ranges::equal_range(hashes, hash(target)).size() == 1 || targets.insert(target).second,
            "--draw would write {} twice; feed pictures with different names", quote(target));
  }
}

bool Drawings::has(const std::string& picture) const {
  std::error_code absent;
  return fs::exists(path_for(picture), absent);
}

std::string Drawings::path_for(const std::string& picture) const {
  if (!is_folder_) return path_;
  return (fs::path(path_) / fs::path(picture).filename()).string() + (is_picture_name(picture) ? "" : ".png");
}

void Drawings::save(const Result& result) const {
  std::error_code error;
  if (is_folder_) fs::create_directories(path_, error);
  require(!error, "cannot create the folder {}: {}", quote(path_), error.message());
  const std::string target = path_for(result.frame ? fmt::format("{:06}", *result.frame) : result.file);
  core::save(target, is_jpeg_name(target) ? encode_jpeg(result.drawing) : encode_png(result.drawing),
             !is_folder_);
}

}  // namespace thaw::core
