#pragma once

#include "formats/export/obstacles.h"
#include "ir/module.h"

// Turns a portable graph into one of few and plain ops, which a writer translates one by one. These are:
//
//   Constant, Cast, Select, Reshape, ExpandDims, Squeeze, ShapeOf, EnsureShape (only a type), BroadcastTo,
//   Tile, Concat, Stack, Split, Softmax, Quantize, Dequantize, If, While, and the ops of export/ops.h
//
//   MatMul      without transposes
//   Unary       but not square, rsqrt, expm1, log1p, erfc, is_inf, is_finite, popcount or the complex ones;
//               of integers only abs, neg, sign and bitwise_not
//   Binary      but not floor_div, atan2, next_after, shifts or complex; mod and pow only of floats, and
//               floor_mod only of integers
//   Transpose   by a constant permutation
//   Pad         in the modes constant and reflect
//   Reduce      sum, prod, min and max, and the mean of floats
//   ArgReduce   along a constant axis
//   Cumulative  sum
//   Gather      without batch_dims; GatherNd without skip
//   Scatter     of whole rows: indices [n, 1], n updates, no skip; replace, add, mul, min and max
//   Range       of integers
//   TopK        sorted
//   NonZero     of a tensor with a known rank above 0
//
// There are no lists, resources or assertions. Whatever could not be brought to this form stays as it was,
// and is among the obstacles, so a writer never sees it if it translates through Obstacles::attempt.

namespace thaw::core::exporting {

struct Options {
  bool has_channels_first_inputs = false;  // those of 4 and 5 dimensions
  bool has_channels_first_outputs = false;
  bool has_half_weights = false;  // a large float32 constant becomes a float16 one and a Cast
};

// `state` is what the module's initializer leaves. The obstacles refer to the nodes of `entry`.
Obstacles prepare(Entry& entry, State& state, const Options& options, std::string_view format);

}  // namespace thaw::core::exporting
