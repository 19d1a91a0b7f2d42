#pragma once

#include <array>

#include "device/lane.h"

namespace thaw::core::device {

// How pixels become a model's input. The fields are those of AxisPlacement and Recipe in vision/.
struct PicturePlan {
  struct Axis {
    int64_t size, covered;
    double scale;
    int64_t cut;
  };

  DType dtype;
  Shape shape;     // of the input
  bool is_planar;  // the channels come before the rows
  Axis rows, columns;
  int channels;  // 3, or 1 for grey
  bool is_bgr;
  float divisor;
  std::array<float, 3> mean, deviation;
};

// The types and sizes that `prepare_picture` can give.
bool can_prepare(const Tensor& pixels, const PicturePlan& plan);
// What PicturePreparer gives, bit for bit, in the lane's memory. Only the uint8 [height, width, 3] are
// uploaded.
Tensor prepare_picture(Lane& lane, Device& device, const Tensor& pixels, const PicturePlan& plan);

}  // namespace thaw::core::device
