// Pooling: by a window, over everything, and to a given size.
#include <numeric>

#include "formats/keras/families.h"
#include "formats/keras/spatial.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

constexpr int64_t kMostAdaptiveSize = 4096;

Reduction function_of(const Layer& l) {
  return l.type.find("Max") == std::string::npos ? Reduction::mean : Reduction::max;
}

Val images(const Layer& l) { return ensure_shape(l.floats(), Shape::of_rank(spatial_rank(l) + 2)); }

Val windowed(Layer& l) {
  const Ints size = l.config["pool_size pool_length"].ints(spatial_rank(l), 2);
  Window window = window_of(l, size);
  if (!l.config["strides stride"]) window.strides = size;
  return l.leave(
      (function_of(l) == Reduction::max ? max_pool : average_pool)(l.enter(images(l)), size, window));
}

Val global(Layer& l) {
  const bool keeps_dims = l.config["keepdims"].flag(false);
  Ints axes(spatial_rank(l));
  std::iota(axes.begin(), axes.end(), 1);
  const Val x = l.enter(images(l));
  const auto in_layout = [&](Val y) { return keeps_dims ? l.leave(y) : y; };
  if (l.type != "GlobalAveragePooling1D" || !l.mask())
    return in_layout(reduce(function_of(l), x, axes, keeps_dims));
  const Val mask = expand_dims(l.mask(), -1);
  return in_layout(reduce(Reduction::sum, select(mask, x, 0), axes, keeps_dims) /
                   reduce(Reduction::sum, cast(mask, x.dtype()), axes, keeps_dims));
}

Val adaptive(Layer& l) {
  const Ints sizes = l.config["output_size"].ints(spatial_rank(l), 0);
  Val x = l.enter(images(l));
  for (int axis = 1; axis <= std::ssize(sizes); ++axis) {
    const int64_t from = x.shape()[axis];
    const int64_t to = sizes[axis - 1];
    if (from == kUnknown) refuse("it needs to know the size of its input; give --shape");
    require(to > 0 && to <= kMostAdaptiveSize, "its output size should be from 1 to {}, and is {}",
            kMostAdaptiveSize, to);
    Vals parts(to);
    for (int64_t i = 0; i < to; ++i)
      parts[i] = reduce(function_of(l), slice_axis(x, axis, i * from / to, ceil_div((i + 1) * from, to)),
                        Ints{axis}, true);
    x = concat(parts, axis);
  }
  return l.leave(x);
}

constexpr LayerRule kRules[] = {
    {"MaxPooling1D MaxPooling2D MaxPooling3D AveragePooling1D AveragePooling2D AveragePooling3D",
     [](Layer& l) { return windowed(l); }},
    {"GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D GlobalAveragePooling1D GlobalAveragePooling2D "
     "GlobalAveragePooling3D",
     [](Layer& l) { return global(l); }},
    {"AdaptiveMaxPooling1D AdaptiveMaxPooling2D AdaptiveMaxPooling3D AdaptiveAveragePooling1D "
     "AdaptiveAveragePooling2D AdaptiveAveragePooling3D",
     [](Layer& l) { return adaptive(l); }},
};

}  // namespace

LayerRules pooling_layers() { return kRules; }

}  // namespace thaw::core::keras
