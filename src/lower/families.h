#pragma once

#include <span>
#include <vector>

#include "lower/lowering.h"

namespace thaw::core {

// Each file of this folder that holds a table of TensorFlow ops defines one of these.
using Family = std::span<const Lowering>;

Family conv_lowerings();
Family image_lowerings();
Family pool_lowerings();
Family elementwise_lowerings();
Family reduce_lowerings();
Family normalization_lowerings();
Family product_lowerings();
Family ctc_lowerings();
Family decode_lowerings();
Family rnn_lowerings();
Family signal_lowerings();
Family dataset_lowerings();
Family example_lowerings();
Family sparse_lowerings();
Family string_lowerings();
Family table_lowerings();
Family random_lowerings();
Family linalg_lowerings();
Family quantize_lowerings();
Family identity_lowerings();
Family search_lowerings();
Family segment_lowerings();
Family diagonal_lowerings();
Family indexing_lowerings();
Family shape_lowerings();
Family list_lowerings();
Family variable_lowerings();

inline std::vector<Family> all_families() {
  return {
      conv_lowerings(),     image_lowerings(),         pool_lowerings(),    elementwise_lowerings(),
      reduce_lowerings(),   normalization_lowerings(), product_lowerings(), ctc_lowerings(),
      decode_lowerings(),   rnn_lowerings(),           signal_lowerings(),  dataset_lowerings(),
      example_lowerings(),  sparse_lowerings(),        string_lowerings(),  table_lowerings(),
      identity_lowerings(), search_lowerings(),        segment_lowerings(), diagonal_lowerings(),
      indexing_lowerings(), shape_lowerings(),         list_lowerings(),    variable_lowerings(),
      conv_lowerings(),
      image_lowerings(),
      pool_lowerings(),
      elementwise_lowerings(),
      reduce_lowerings(),
      normalization_lowerings(),
      product_lowerings(),
      ctc_lowerings(),
      decode_lowerings(),
      rnn_lowerings(),
      signal_lowerings(),
      random_lowerings(),
      linalg_lowerings(),
      quantize_lowerings(),
      identity_lowerings(),
      search_lowerings(),
      segment_lowerings(),
      diagonal_lowerings(),
      indexing_lowerings(),
      shape_lowerings(),
      list_lowerings(),
      variable_lowerings(),
  };
}

}  // namespace thaw::core
