#pragma once

#include <string>

#include "tools/feeds.h"

// Converts a model to OpenVINO IR as Model Optimizer did.

namespace thaw::core::mo {

// By their names on its command line, as typed. A flag is empty unless it is given.
struct Options {
  std::string input_model;
  std::string saved_model_dir;
  std::string saved_model_tags;
  std::string input_meta_graph;
  std::string input_checkpoint;
  std::string input;
  std::string output;
  std::string input_shape;
  std::string batch;
  std::string freeze_placeholder_with_value;
  std::string data_type;
  std::string mean_values;
  std::string scale_values;
  std::string scale;
  std::string reverse_input_channels;
  std::string disable_nhwc_to_nchw;
  std::string static_shape;
  std::string transformations_config;
  std::string anchors;
  std::string output_dir;
  std::string model_name;
};

// Writes the two files, and returns a report for the user.
std::string convert(const Options& options, Notify notify);

}  // namespace thaw::core::mo
