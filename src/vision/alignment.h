#pragma once

#include <array>

#include "vision/resize.h"

// Finds out how an array of unknown making came from a picture.

namespace thaw::core {

// An array read as one picture.
struct Planes {
  float at(int64_t y, int64_t x, int64_t channel) const {
    return values[y * row_stride + x * column_stride + channel * channel_stride];
  }

  const float* values;
  PictureSize size;
  int64_t channels;
  int64_t row_stride;
  int64_t column_stride;
  int64_t channel_stride;
};

// The pixels from `start` to `start + count` of the array show that stretch of the picture.
struct AxisSpan {
  int64_t start;
  int64_t count;
  double from;
  double length;
};

struct Framing {
  AxisSpan rows;
  AxisSpan columns;
};

// A channel of the array is about slope * sample + offset, where the samples have that mean and deviation.
struct ChannelFit {
  double slope;
  double offset;
  double mean;
  double deviation;
};

struct Alignment {
  double misfit = 1;  // the share of the array's variance that the fits leave unexplained
  std::array<ChannelFit, 3> channels{};
};

// With the array's channels in the picture's order, and reversed. The means of small blocks are compared, so
// that the interpolation hardly matters. `picture` is uint8 RGB; an array of one channel is its grey.
std::array<Alignment, 2> align(const Tensor& picture, const Planes& array, const Framing& framing);

}  // namespace thaw::core
