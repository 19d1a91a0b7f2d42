#pragma once

#include "formats/keras/layer.h"
#include "lower/arrays.h"

// Array recipes that layers and function nodes share.

namespace thaw::core::keras {

Val swap_axes(Val x, int64_t a, int64_t b);
// The dimensions of `x` from `first` up to `last`, as a vector. Either may count from the end.
Val dims(Val x, int64_t first, int64_t last);
// Whether each element is not zero.
Val truth(Val x);
Val log_sum_exp(Val x, const Ints& axes, bool keep_dims);
// Floats that an integer type cannot hold become its nearest value.
Val saturating_cast(Val x, DType dtype);

// The outputs of one of TensorFlow's ops.
Vals tensorflow_op(std::string_view op, const Vals& inputs, const Attrs& attrs = {});

// Refuses a layer that would draw random numbers because its call pins `training`.
void require_inference(const Layer& layer);

}  // namespace thaw::core::keras
