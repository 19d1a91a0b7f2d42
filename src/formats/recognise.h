#pragma once

#include <string_view>

namespace thaw::core {

enum class Format {
  graph_def,
  meta_graph,
  saved_model,
  keras_hdf5,
  keras_archive,
  keras_json,
  onnx,
  openvino
};

// What a file is, by its content. Fails, with the next step, on one that is not a model that Thaw reads.
Format recognise(std::string_view bytes);

}  // namespace thaw::core
