// The layers that move, repeat, drop or pad elements.
#include "formats/keras/families.h"
#include "formats/keras/spatial.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

// Each item of the batch in the shape `item`, of which one dimension may be -1.
Val reshape_items(Val x, Ints item) {
  const auto open = std::ranges::find_if(item, [](int64_t size) { return size < 0; });
  if (open != item.end()) {
    // Worked out here where it can be, as an open batch would hide it.
    const int64_t whole = x.shape().rank() > 0 ? x.shape().slice(1).size() : kUnknown;
    *open = 1;
    const int64_t rest = Shape(item).size();
    *open = whole == kUnknown || rest <= 0 ? -1 : whole / rest;
  }
  return reshape(x, concat({stack({dim(x, 0)}), cast(ints_beside(x, item), DType::int32)}, 0));
}

Val flatten(Layer& l) { return reshape_items(l[0].shape().rank() == 1 ? l[0] : l.enter(l[0]), {-1}); }

Val permute(Layer& l) {
  Ints order = l.config["dims"].ints();
  order.insert(order.begin(), 0);
  return transpose(l[0], order);
}

// Before and after the first spatial axis, then the second, and so on.
Ints margins(const Layer& l, const Config& setting) {
  const int rank = spatial_rank(l);
  Ints sizes;
  if (setting.is_object()) {
    for (const std::string_view side : {"top_pad", "bottom_pad", "left_pad", "right_pad"})
      sizes.push_back(setting[side].integer(0));
    if (rank == 1) sizes.erase(sizes.begin(), sizes.begin() + 2);
  } else if (!setting.is_list() || std::ssize(setting.items()) == int64_t{2} * rank) {
    sizes = setting.ints(2 * rank, 0);
  } else {
    for (const Config& axis : setting.items()) std::ranges::copy(axis.ints(2, 0), std::back_inserter(sizes));
  }
  require(std::ssize(sizes) == int64_t{2} * rank && std::ranges::min(sizes) >= 0,
          "it needs two margins of 0 or more for each of {} axes", rank);
  return sizes;
}

Val images(const Layer& l) { return l.enter(ensure_shape(l[0], Shape::of_rank(spatial_rank(l) + 2))); }

Val zero_padding(Layer& l) {
  Ints sizes = margins(l, l.config["padding"]);
  sizes.insert(sizes.begin(), 2, 0);
  sizes.insert(sizes.end(), 2, 0);
  return l.leave(pad(images(l), sizes));
}

Val cropping(Layer& l) {
  const Ints sizes = margins(l, l.config["cropping"]);
  Val x = images(l);
  for (int64_t i = 0; i < std::ssize(sizes); i += 2)
    x = slice_axis(x, i / 2 + 1, sizes[i], sizes[i + 1] == 0 ? kToEnd : -sizes[i + 1]);
  return l.leave(x);
}

Val upsampling(Layer& l) {
  const Ints factors = l.config["size length"].ints(spatial_rank(l), 2);
  require(std::ranges::min(factors) > 0, "its size should be positive");
  Val x = images(l);
  if (factors.size() != 2) {
    for (int64_t i = 0; i < std::ssize(factors); ++i)
      x = gather(x, range(dim(x, i + 1) * factors[i]) / factors[i], i + 1);
    return l.leave(x);
  }
  const std::string method = l.config["interpolation"].text("nearest");
  const Val size = stack({dim(x, 1) * factors[0], dim(x, 2) * factors[1]});
  // Before it was part of TensorFlow 2, Keras sampled at the corners of pixels rather than their centres.
  const bool is_by_corners = method == "bilinear" && l.origin.major < 3 && !l.origin.is_tf_keras;
  const Val y = is_by_corners ? resize(x, size, method, false, false) : resize_images(x, size, method);
  return l.leave(method == "nearest" ? y : cast(y, l.dtype));
}

constexpr LayerRule kRules[] = {
    {"Flatten", [](Layer& l) { return flatten(l); }},
    {"Reshape", [](Layer& l) { return reshape_items(l[0], l.config["target_shape"].ints()); }},
    {"Permute", [](Layer& l) { return permute(l); }},
    {"RepeatVector",
     [](Layer& l) { return tile(expand_dims(l[0], 1), ints_beside(l[0], {1, l.config["n"].integer(), 1})); }},
    {"ZeroPadding1D ZeroPadding2D ZeroPadding3D", [](Layer& l) { return zero_padding(l); }},
    {"Cropping1D Cropping2D Cropping3D", [](Layer& l) { return cropping(l); }},
    {"UpSampling1D UpSampling2D UpSampling3D", [](Layer& l) { return upsampling(l); }},
};

}  // namespace

LayerRules reshaping_layers() { return kRules; }

}  // namespace thaw::core::keras
