#include "formats/common/model_folder.h"

#include "base/error.h"
#include "base/text.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

ModelFolder::ModelFolder(const fs::path& main_file) {
  std::error_code error;
  path_ = fs::canonical(fs::absolute(main_file, error).parent_path(), error);
  const fs::path real = fs::canonical(main_file, error);
  const fs::path home = real.parent_path();
  if (real.filename() == main_file.filename()) mirrored_ = home;
  if (home.filename() == "blobs" && is_inside(path_, home.parent_path() / "snapshots")) blobs_ = home;
}

bool ModelFolder::could_hold(const std::string& name) const {
  return !name.empty() && name.find('\0') == name.npos && is_inside((path_ / name).lexically_normal(), path_);
}

bool ModelFolder::holds(const std::string& name) const {
  require(could_hold(name), "{} is not in the model's folder, and no other is read; save the model again",
          quote(name));
  const fs::path place = (path_ / name).lexically_normal();
  std::error_code error;
  const fs::path real = fs::canonical(place, error);
  if (error) return false;
  const bool is_mirrored = !mirrored_.empty() && real == mirrored_ / place.lexically_relative(path_);
  require(is_inside(real, path_) || is_mirrored || real.parent_path() == blobs_,
          "{} is a symbolic link that leads out of the model's folder; if you trust it, copy the folder with "
          "`cp -rL`",
          quote(place.string()));
  return true;
}

std::shared_ptr<const MappedFile> ModelFolder::open(const std::string& name) const {
  return holds(name) ? MappedFile::open((path_ / name).lexically_normal()) : nullptr;
}

}  // namespace thaw::core
