#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "base/file.h"

namespace thaw::core {

// The folder of a model's main file, beyond which nothing is read for the model.
//
// A symbolic link may lead out of it only if the main file is a link too, and both lead to one place: into
// the `blobs` of a Hugging Face snapshot, or to files of the same names in one other folder, as Bazel and Nix
// make them. The model then reads only what it could if it were named there.
class ModelFolder {
 public:
  ModelFolder() = default;
  explicit ModelFolder(const std::filesystem::path& main_file);

  // Canonical.
  const std::filesystem::path& path() const { return path_; }
  // Whether `name`, which is relative to the folder or absolute, lies in it as it is spelled.
  bool could_hold(const std::string& name) const;
  // Whether there is such a file. Fails if its name, or a link, leads out.
  bool holds(const std::string& name) const;
  // Null unless it holds the file.
  std::shared_ptr<const MappedFile> open(const std::string& name) const;

 private:
  std::filesystem::path path_;
  std::filesystem::path mirrored_;  // the folder of the same file that the main one is a link to, if any
  std::filesystem::path blobs_;     // of a snapshot
};

}  // namespace thaw::core
