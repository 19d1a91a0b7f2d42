#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace thaw::core {

struct PictureSize {
  int64_t height = kUnknown;
  int64_t width = kUnknown;
};

// How one axis of a picture lies in the model's input.
struct AxisPlacement {
  double to_input(double position) const { return position * scale - static_cast<double>(cut); }
  // Kept inside the picture.
  double to_picture(double position) const;

  int64_t size = 0;     // of the input
  int64_t covered = 0;  // by the picture, from the start; the rest is padding
  double scale = 1;     // the input's pixels for each of the picture's
  int64_t cut = 0;      // the scaled pixels that are cropped from the start
  int64_t length = 0;   // of the picture
};

struct PicturePlacement {
  AxisPlacement rows;
  AxisPlacement columns;
};

// Of a picture that is not resized.
PicturePlacement as_it_is(PictureSize picture);

// How pictures of any size are brought to a size that the model takes.
class ResizeRule {
 public:
  // `text` is the value of --resize, or empty for the default. Either side of `wanted` may be open.
  ResizeRule(std::string_view text, PictureSize wanted);

  PicturePlacement place(PictureSize picture) const;
  // "stretched to 224x224".
  std::string describe() const;

 private:
  enum class Mode { stretch, crop, letterbox, none, sides };

  void parse_sides(std::string_view text);
  PicturePlacement place_unchecked(PictureSize picture) const;

  Mode mode_ = Mode::sides;
  PictureSize wanted_;
  int short_side_ = 0;
  int long_side_ = 0;
};

// The covered part of the input as float32, from uint8 [height, width, channels]. The interpolation is that
// of OpenCV's INTER_LINEAR: pixel centres at halves, and no smoothing before shrinking.
Tensor resample_picture(const Tensor& picture, const PicturePlacement& placement);

}  // namespace thaw::core
