#pragma once

#include "ir/builder.h"

// What both TensorFlow's ops and Keras's layers are made of.

namespace thaw::core {

Val softsign(Val x);

// A depthwise filter [spatial..., in, multiplier] as that of a convolution with a group for each input
// channel.
Val grouped_filter(Val depthwise, int spatial_rank);

// Calls `work` with all but the last `kept` axes of `x` as one, and gives its result with those axes again.
Val with_one_batch_axis(Val x, int64_t kept, FunctionRef<Val(Val)> work);

struct Moments {
  Val mean;
  Val variance;
};

Moments moments(Val x, const Ints& axes, bool keep_dims);

// (x - mean) / sqrt(variance + epsilon) * scale + offset. The last two may be unset.
Val standardize(Val x, const Moments& moments, double epsilon, Val scale, Val offset);

// `x` divided by its length along `axes`, whose square counts as at least `least_square`.
Val unit_length(Val x, const Ints& axes, double least_square);

// tf.image.resize of [batch, height, width, channels], by any of its methods.
Val resize_images(Val x, Val size, std::string_view method, bool antialias = false);

}  // namespace thaw::core
