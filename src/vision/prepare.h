#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"
#include "vision/recipe.h"
#include "vision/resize.h"

namespace thaw::core {

struct PictureOptions {
  RecipeOptions recipe;
  std::string resize;

  bool empty() const {
    return recipe.preprocess.empty() && recipe.channels.empty() && recipe.mean.empty() &&
           recipe.deviation.empty() && resize.empty();
  }
};

// A JPEG or PNG file as uint8 [height, width, 3]. Alpha is dropped.
Tensor decode_rgb(std::string_view bytes);

// Turns pictures into the tensor that one input of a model takes.
class PicturePreparer {
 public:
  // Fails if such an input cannot take a picture, or the options do not say how.
  PicturePreparer(const PictureOptions& options, DType dtype, const Shape& shape);

  // `picture` is as decode_rgb gives it.
  Tensor prepare(const Tensor& picture) const;
  std::string describe() const;

 private:
  struct Layout {
    std::string_view axes;  // such as "NHWC"
    int channels;
    PictureSize size;
  };
  static Layout find_layout(DType dtype, const Shape& shape);

  DType dtype_;
  Layout layout_;
  Recipe recipe_;
  ResizeRule resize_;
};

}  // namespace thaw::core
