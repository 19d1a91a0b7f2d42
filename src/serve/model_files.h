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
  // `weights` is the path of --weights, if there is one.
  explicit ModelFiles(std::string weights) : weights_(std::move(weights)) {}

  // Of all that is in a folder, or of a file and those that go with it. Empty if there are none.
  Stamp stamp(const std::filesystem::path& model);

 private:
  const std::vector<std::filesystem::path>& external_data(const std::filesystem::path& onnx);

  std::string weights_;
  Stamp searched_;  // of the ONNX file that names these
  std::vector<std::filesystem::path> external_data_;
};

}  // namespace thaw::core::serve
