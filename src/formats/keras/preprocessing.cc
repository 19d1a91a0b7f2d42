// Preprocessing layers for numbers and images.
#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"
#include "formats/keras/images.h"
#include "lower/recipes.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

constexpr double kEpsilon = 1e-7;

Val image_size(Val images) { return dims(images, -3, -1); }

// A vector with an entry for each axis of the images: `spatial` for their rows and columns.
Val per_axis(Val images, Val spatial, int64_t others) {
  Builder& builder = images.builder();
  return concat({builder.ints(Ints(known_rank(images) - 3, others)), spatial, builder.ints({others})}, 0);
}

Val crop_middle(Val images, Val size) {
  return slice(images, per_axis(images, (image_size(images) - size) / 2, 0), per_axis(images, size, -1));
}

// The height that would give the images the proportions of `size` at their width, and likewise the width.
Val proportional_size(Val images, Val size) {
  const Val scaled = cast(reverse(image_size(images), Ints{0}) * size, DType::float32);
  return cast(scaled / cast(reverse(size, Ints{0}), DType::float32), DType::int32);
}

Val crop_to_proportions(Val images, Val size) {
  return crop_middle(images, maximum(minimum(image_size(images), proportional_size(images, size)), 1));
}

Val pad_to_proportions(Val images, Val size, double value) {
  const Val margin =
      per_axis(images, maximum(proportional_size(images, size) - image_size(images), 0) / 2, 0);
  return pad(images, stack({margin, margin}, 1), images.builder().number(value, images.dtype()));
}

// Runs `change` on a layer's images with their channels last.
Val on_images(const Layer& l, Val images, FunctionRef<Val(Val)> change) {
  if (l.count() != 1) refuse("a dictionary of images and labels is not supported");
  const int rank = known_rank(images);
  require(rank == 3 || rank == 4, "it takes images, not a tensor of the shape {}", images.shape());
  return l.is_channels_first() ? move_axis(change(move_axis(images, -3, -1)), -1, -3) : change(images);
}

Val target_size(const Layer& l) {
  const Ints size{l.config["height"].integer(), l.config["width"].integer()};
  require(size[0] > 0 && size[1] > 0, "it cannot make images of {} by {}", size[0], size[1]);
  return l.builder.ints(size);
}

Val resizing(Layer& l) {
  // Keras 3 rounds integer images back to their type.
  const Val x = l.origin.major >= 3 && is_integer(l[0].dtype()) ? l[0] : l.floats();
  const Val y = on_images(l, x, [&](Val images) {
    return fit_images(images, l.config["height"].integer(), l.config["width"].integer(), l.config);
  });
  if (y.dtype() == x.dtype() || !is_integer(x.dtype())) return cast(y, x.dtype());
  return saturating_cast(round(y), x.dtype());
}

Val crop_and_resize(Val images, Val size) {
  return cast(resized(crop_to_proportions(images, size), size, "bilinear", false), images.dtype());
}

// An image that is too small is enlarged.
Val center_crop(Layer& l) {
  const Val size = target_size(l);
  return on_images(l, l.floats(), [&](Val images) {
    const auto crop = [&] { return Vals{crop_middle(images, size)}; };
    const auto enlarge = [&] { return Vals{crop_and_resize(images, size)}; };
    const Val fits = reduce(Reduction::all, greater_equal(image_size(images), size), Ints{0});
    if (const Tensor* known = fits.known_value()) return (known->item<bool>() ? crop() : enlarge())[0];
    const Val shape = concat({dims(images, 0, -3), size, dims(images, -1, kToEnd)}, 0);
    return reshape(if_else(fits, crop, enlarge)[0], shape);
  });
}

Val random_crop(Layer& l) {
  require_inference(l);
  if (l.origin.is_at_least(3, 8)) return on_images(l, l[0], [](Val images) { return images; });
  // The versions before and between these each cropped in a way of their own.
  if (l.origin.major != 2 || l.origin.minor < 7)
    refuse("the RandomCrop of Keras {}.{} is not supported", l.origin.major, l.origin.minor);
  return on_images(l, l.floats(), [&](Val images) { return crop_and_resize(images, target_size(l)); });
}

// Layers that change nothing outside training, but for the type.
Val augmentation(Layer& l, bool makes_floats) {
  require_inference(l);
  if (l.count() != 1) refuse("a dictionary of images and labels is not supported");
  return makes_floats ? l.floats() : l[0];
}

// Stretches each channel of each image over the range of values.
Val auto_contrast(Layer& l) {
  const Config range = l.config["value_range"];
  const double low = range.at(0).number(0);
  const double high = range.at(1).number(255);
  const Val x = l.floats();
  const Ints axes = l.is_channels_first() ? Ints{-2, -1} : Ints{-3, -2};
  const Val least = reduce(Reduction::min, x, axes, true);
  const Val spread = reduce(Reduction::max, x, axes, true) - least;
  return select(equal(spread, 0), x, clamp((x - least) / spread, 0, 1) * (high - low) + low);
}

Val normalization(Layer& l) {
  const Val x = l.floats();
  Ints broadcast(l.rank(), 1);
  std::vector<bool> is_kept(broadcast.size());
  for (const int64_t axis : l.config["axis"].ints()) is_kept[x.shape().normalize_axis(axis)] = true;
  Ints kept;
  for (int axis = 0; axis < l.rank(); ++axis) {
    if (is_kept[axis]) kept.push_back(broadcast[axis] = x.shape()[axis]);
  }
  if (!Shape(kept).is_static()) refuse("the axes that it keeps must have known sizes");
  const auto statistic = [&](std::string_view name) {
    const Val value =
        l.config["mean"] ? l.builder.constant(l.config[name].tensor(l.dtype)) : l.weight(name, Shape(kept));
    return reshape(broadcast_to(value, l.builder.ints(kept)), broadcast);
  };
  const Val mean = statistic("mean");
  const Val deviation = maximum(sqrt(statistic("variance")), kEpsilon);
  if (l.weights_left() > 0) l.stored_weight("count", {});
  return l.config["invert"].flag(false) ? mean + x * deviation : (x - mean) / deviation;
}

Val rescaling(Layer& l) {
  Val scale = l.builder.constant(l.config["scale"].tensor(l.dtype));
  // Where Keras 3 is set up for channels first, a scale for each channel skips the rows and columns.
  if (l.origin.major >= 3 && l.origin.has_channels_first && scale.shape().rank() == 1)
    scale = reshape(scale, {-1, 1, 1});
  const Val scaled = l.floats() * scale;
  return l.config["offset"] ? scaled + l.builder.constant(l.config["offset"].tensor(l.dtype)) : scaled;
}

constexpr LayerRule kRules[] = {
    {"Normalization", [](Layer& l) { return normalization(l); }, kKeepsMask},
    {"Rescaling", [](Layer& l) { return rescaling(l); }, kKeepsMask},
    {"Resizing", [](Layer& l) { return resizing(l); }},
    {"CenterCrop", [](Layer& l) { return center_crop(l); }},
    {"AutoContrast", [](Layer& l) { return auto_contrast(l); }},
    {"RandomCrop", [](Layer& l) { return random_crop(l); }},
    {"AugMix CutMix RandAugment RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur "
     "RandomPerspective RandomRotation RandomSharpness RandomShear RandomTranslation RandomZoom Solarization",
     [](Layer& l) { return augmentation(l, true); }},
    {"RandomBrightness RandomContrast", [](Layer& l) { return augmentation(l, l.origin.major < 3); }},
    {"Equalization MixUp RandomColorDegeneration RandomColorJitter RandomGrayscale RandomHeight RandomHue "
     "RandomInvert RandomPosterization RandomSaturation RandomWidth",
     [](Layer& l) { return augmentation(l, false); }},
};

}  // namespace

Val resized(Val images, Val size, std::string_view method, bool antialias) {
  size = cast(size, DType::int32);
  if (known_rank(images) != 3) return resize_images(images, size, method, antialias);
  return squeeze(resize_images(expand_dims(images, 0), size, method, antialias), {0});
}

Val fit_images(Val images, int64_t height, int64_t width, const Config& settings) {
  require(height > 0 && width > 0, "it cannot make images of {} by {}", height, width);
  require(known_rank(images) >= 3, "it takes images, not a tensor of the shape {}", images.shape());
  const Val size = images.builder().ints({height, width});
  if (settings["crop_to_aspect_ratio"].flag(false)) images = crop_to_proportions(images, size);
  if (settings["pad_to_aspect_ratio"].flag(false))
    images = pad_to_proportions(images, size, settings["fill_value"].number(0));
  return resized(images, size, settings["interpolation"].text("bilinear"), settings["antialias"].flag(false));
}

LayerRules preprocessing_layers() { return kRules; }

}  // namespace thaw::core::keras
