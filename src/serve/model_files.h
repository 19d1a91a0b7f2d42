#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace thaw::core::serve {

// The names, sizes and times of some files.
using Stamp = std::string;

// Sorted. Without hidden ones, which is how copying tools name a file until it is whole.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

// Tells when any file that a model is read from has changed.
class ModelFiles {
 public:
  // `shared` are the paths that options give for every version; an empty one was not given.
  explicit ModelFiles(std::vector<std::string> shared) : shared_(std::move(shared)) {}

  // Of all that is in a folder, or of a file and those that go with it. Empty if there are none.
  Stamp stamp(const std::filesystem::path& model);

 private:
  const std::vector<std::filesystem::path>& external_data(const std::filesystem::path& onnx);

  std::vector<std::string> shared_;
  Stamp searched_;  // of the ONNX file that names these
  std::vector<std::filesystem::path> external_data_;
};

}  // namespace thaw::core::serve
