#pragma once

#include <vector>

#include "ir/builder.h"

// Resizing along any axes, as ONNX and OpenVINO define it.

namespace thaw::core {

// The words are those of ONNX's Resize.
struct Interpolation {
  std::string method = "nearest";  // or "linear" or "cubic"
  // Where a position of the output lies in the input: "half_pixel", "half_pixel_symmetric",
  // "pytorch_half_pixel", "tf_half_pixel_for_nn", "align_corners", "asymmetric" or "tf_crop_and_resize".
  std::string coordinates = "half_pixel";
  // For "nearest": "round_prefer_floor", "round_prefer_ceil", "floor" or "ceil"; or "simple", which is "ceil"
  // where an axis shrinks and else "floor".
  std::string rounding = "round_prefer_floor";
  double cubic_slope = -0.75;
  bool antialias = false;
  bool excludes_outside = false;  // taps beyond the edge count for nothing, instead of repeating it
  double fill = 0;                // what a crop gives outside the input
};

// All are scalars.
struct ResizedAxis {
  int axis = 0;
  Val size;   // int64; unset for the input's size times `scale`, rounded down
  Val scale;  // float32; unset for `size` over the input's size
  Val start;  // float32 ends of a crop, with 0 and 1 at the first and the last element
  Val end;
};

Val interpolate(Val x, std::vector<ResizedAxis> axes, const Interpolation& how);

// The weight of a tap at that distance, for the method "linear" or "cubic".
Val tap_weights(Val distances, const Interpolation& how);

}  // namespace thaw::core
