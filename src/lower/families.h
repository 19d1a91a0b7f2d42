#pragma once

#include <span>
#include <vector>

#include "lower/lowering.h"

namespace thaw::core {

// Each file of this folder that holds a table of TensorFlow ops defines one of these.
using Family = std::span<const Lowering>;

Family conv_lowerings();
Family ctc_lowerings();
Family dataset_lowerings();
Family decode_lowerings();
Family diagonal_lowerings();
Family elementwise_lowerings();
Family example_lowerings();
Family identity_lowerings();
Family image_lowerings();
Family indexing_lowerings();
Family linalg_lowerings();
Family list_lowerings();
Family normalization_lowerings();
Family pool_lowerings();
Family product_lowerings();
Family quantize_lowerings();
Family random_lowerings();
Family reduce_lowerings();
Family rnn_lowerings();
Family search_lowerings();
Family segment_lowerings();
Family shape_lowerings();
Family signal_lowerings();
Family sparse_lowerings();
Family string_lowerings();
Family table_lowerings();
Family variable_lowerings();

inline std::vector<Family> all_families() {
  // clang-format off
  return {
      conv_lowerings(),
      ctc_lowerings(),
      dataset_lowerings(),
      decode_lowerings(),
      diagonal_lowerings(),
      elementwise_lowerings(),
      example_lowerings(),
      identity_lowerings(),
      image_lowerings(),
      indexing_lowerings(),
      linalg_lowerings(),
      list_lowerings(),
      normalization_lowerings(),
      pool_lowerings(),
      product_lowerings(),
      quantize_lowerings(),
      random_lowerings(),
      reduce_lowerings(),
      rnn_lowerings(),
      search_lowerings(),
      segment_lowerings(),
      shape_lowerings(),
      signal_lowerings(),
      sparse_lowerings(),
      string_lowerings(),
      table_lowerings(),
      variable_lowerings(),
  };
  // clang-format on
}

}  // namespace thaw::core
