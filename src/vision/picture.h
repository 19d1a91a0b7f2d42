#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"
#include "vision/resize.h"

namespace thaw::core {

// A JPEG or PNG file as uint8 [height, width, 3], as stored. Alpha is dropped.
Tensor decode_rgb(std::string_view bytes);

// One picture, for one thread. A file is decoded only when its pixels are needed, since a model with a string
// input may read formats that Thaw does not.
class Picture {
 public:
  // `orientation` is the value of --orientation.
  Picture(std::string encoded, std::string_view orientation);
  // From uint8 [height, width] or [height, width, 1, 3 or 4].
  explicit Picture(const Tensor& pixels);
  static Picture open(const std::string& path, std::string_view orientation);

  // For messages.
  const std::string& name() const { return name_; }
  // uint8 [height, width, 3].
  const Tensor& pixels() const;
  PictureSize size() const { return {pixels().dim(0), pixels().dim(1)}; }
  // A file with those pixels.
  std::string encoded() const;
  // Whether a viewer would turn it, and the user has not said whether to do the same.
  bool has_unchosen_orientation() const { return has_unchosen_orientation_; }

 private:
  std::string name_ = "the picture";
  std::string encoded_;  // empty unless it holds the very pixels
  mutable Tensor pixels_;
  bool has_unchosen_orientation_ = false;
};

// Fails on a value that --orientation does not take.
void check_orientation(std::string_view orientation);

}  // namespace thaw::core
