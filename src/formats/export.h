#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/file.h"
#include "ir/module.h"

// Writing a model in another engine's format.

namespace thaw::core {

// Facts about a model that OpenVINO IR keeps in its rt_info. A name is lower-case letters and underscores;
// those of the picture options mean what they do in a plan.
using Notes = std::map<std::string, std::string>;

struct ExportOptions {
  std::optional<int> opset;        // ONNX's
  bool is_channels_first = false;  // the inputs of 4 and 5 dimensions
  bool has_half_weights = false;
  bool has_channels_first_outputs = false;  // OpenVINO IR's
  Notes notes;
  // Changes the portable graph first, as by putting preprocessing before an input.
  std::function<void(Entry&)> edit;
  // Is told where the written model can differ from its source.
  std::function<void(std::string_view)> warn;
  // Of OpenVINO IR's inputs and outputs, as written. The layers between them keep their open dimensions.
  std::map<std::string, Shape> stated_shapes;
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

// Those of a model that has been imported; none unless it is OpenVINO IR.
Notes read_notes(const std::string& path);

}  // namespace thaw::core
