#pragma once

#include <optional>

#include "base/file.h"
#include "ir/module.h"

// Writing a model in another engine's format.

namespace thaw::core {

struct ExportOptions {
  std::optional<int> opset;        // ONNX's
  bool is_channels_first = false;  // the inputs of 4 and 5 dimensions
  bool has_half_weights = false;
};

// Whether a layout as the user typed it, which may be empty, has the channels first. Fails on an unknown one.
bool is_channels_first(const std::string& layout);

// Files that are whole but not yet committed. The model's own is the last, as it refers to the others.
using StagedFiles = std::vector<std::unique_ptr<AtomicFile>>;

// Whether the name's ending is that of a format which export_model writes.
bool is_export_name(const std::string& path);

// `state` is what the module's initializer leaves. Refuses, listing all of it, what the format cannot
// express.
StagedFiles export_model(Entry entry, State& state, const std::string& path, const ExportOptions& options);

}  // namespace thaw::core
