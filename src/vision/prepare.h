#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/tensor.h"
#include "vision/detections.h"
#include "vision/picture.h"
#include "vision/recipe.h"
#include "vision/resize.h"

namespace thaw::core {

struct PictureOptions {
  RecipeOptions recipe;
  std::string resize;
  std::string orientation;
  bool is_stored = false;  // they are a plan's, and so need not be used

  // Whether nothing is said of a numeric input; the orientation also applies to a string.
  bool empty() const { return !recipe.sets_range() && recipe.channels.empty() && resize.empty(); }
};

// Turns pictures into the tensor that one input of a model takes.
class PicturePreparer {
 public:
  // What the options leave out comes from the detector, if there is one. Fails if such an input cannot take a
  // picture, or neither says how.
  PicturePreparer(const PictureOptions& options, DType dtype, const Shape& shape,
                  const Detector* detector = nullptr);

  // `picture` is as decode_rgb gives it.
  Tensor prepare(const Tensor& picture) const;
  PicturePlacement place(PictureSize picture) const { return resize_.place(picture); }
  DType dtype() const { return dtype_; }
  Shape input_shape(const PicturePlacement& placement) const;
  const Recipe& recipe() const { return recipe_; }
  // With what the detector has added.
  const PictureOptions& options() const { return options_; }
  bool has_fixed_size() const { return layout_.size.height != kUnknown && layout_.size.width != kUnknown; }
  bool is_channels_first() const { return layout_.axes.ends_with("CHW"); }
  // With where the recipe came from.
  std::string describe() const;
  // How an array plainly is not what `prepare` gives, as in "has its channels first". Reads a few elements.
  std::optional<std::string> find_contradiction(const Tensor& array) const;

 private:
  struct Layout {
    std::string_view axes;  // such as "NHWC"
    int channels;
    PictureSize size;
  };
  static Layout find_layout(DType dtype, const Shape& shape);

  DType dtype_;
  Layout layout_;
  PictureOptions options_;
  Recipe recipe_;
  ResizeRule resize_;
  std::string origin_;
};

}  // namespace thaw::core
