#pragma once

#include "api/signature.h"
#include "formats/import.h"
#include "tools/mo/mo.h"

namespace thaw::core::mo {

// The model that the options name, and the part of it that they choose. Shapes are in the model's layout.
struct Source {
  explicit Source(const Options& options);

  std::string path;
  std::string name;  // of the IR, unless the user gives one
  ImportOptions import;
  bool is_channels_last = true;  // as TensorFlow's models are
  Signature signature;           // with the shapes that the user gave
  // For each input, its shape with those dimensions open that the model can take in any size.
  std::vector<Shape> open_shapes;
};

}  // namespace thaw::core::mo
