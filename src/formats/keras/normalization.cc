// Normalisation over the batch, a layer's features, or groups of them.
#include "formats/keras/families.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

// The setting "axis", sorted and counted from the end.
Ints axes_of(const Layer& l) {
  Ints axes = l.config["axis"] ? l.config["axis"].ints() : Ints{-1};
  require(!axes.empty(), "it has no axis");
  for (int64_t& axis : axes) {
    if (axis != -1) axis = l[0].shape().normalize_axis(axis < 0 ? axis + l.rank() : axis) - l.rank();
  }
  std::ranges::sort(axes);
  return axes;
}

// A weight with the sizes that the input has along `axes`, shaped to broadcast.
Val weight_along(Layer& l, std::string_view role, const Ints& axes) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(l[0].shape()[axis]);
  const Val weight = l.weight(role, sizes);
  if (axes[0] == -std::ssize(axes)) return weight;
  Ints shape(-axes[0], 1);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i] - axes[0]] = weight.shape()[static_cast<int64_t>(i)];
  return reshape(weight, shape);
}

Val optional_weight(Layer& l, std::string_view setting, std::string_view role, const Ints& axes) {
  return l.config[setting].flag(true) ? weight_along(l, role, axes) : Val{};
}

bool uses_batch_statistics(const Layer& l) {
  const int64_t mode = l.config["mode"].integer(0);
  if (mode == 1) refuse("mode=1 of Keras 1's batch normalisation is not supported");
  const bool follows_trainable = l.origin.is_tf_keras || l.origin.major >= 3;
  const bool is_frozen =
      l.config["freeze"].flag(false) || (follows_trainable && !l.config["trainable"].flag(true));
  return mode == 2 || (l.argument(1, "training").flag(false) && !is_frozen);
}

Val batch_normalization(Layer& l) {
  const Ints axes = axes_of(l);
  // Moving a first axis of channels to the end lets the optimiser fold this into a convolution.
  const int rank = l[0].shape().rank();
  const bool is_channels_first = rank > 2 && axes == Ints{1 - rank};
  const auto weight = [&](std::string_view role) {
    if (axes.size() > 1) return l.weight(role, Shape::of_rank(rank));
    return is_channels_first ? l.weight(role, {l[0].shape()[1]}) : weight_along(l, role, axes);
  };
  const Val scale = l.config["scale"].flag(true) ? weight("gamma") : Val{};
  const Val offset = l.config["center"].flag(true) ? weight("beta") : Val{};
  Moments statistics{weight("moving_mean"), weight("moving_variance")};
  while (l.config["renorm"].flag(false) && l.weights_left() > 0) weight("renorm");
  const Val x = is_channels_first ? to_channels_last(l.floats(), rank) : l.floats();
  if (uses_batch_statistics(l)) {
    if (l.mask() || l.config["renorm"].flag(false))
      refuse("training=True is not supported with a mask or renorm");
    Ints others;
    for (int axis = -l.rank(); axis < 0; ++axis) {
      if (is_channels_first ? axis != -1 : std::ranges::count(axes, axis) == 0) others.push_back(axis);
    }
    statistics = moments(x, others, true);
  }
  const Val y = standardize(x, statistics, l.config["epsilon"].number(1e-3), scale, offset);
  return is_channels_first ? to_channels_first(y, rank) : y;
}

Val layer_normalization(Layer& l) {
  const Ints axes = axes_of(l);
  const Val x = l.floats();
  const Moments statistics = moments(x, axes, true);
  const double epsilon = l.config["epsilon"].number(1e-3);
  if (l.config["rms_scaling"].flag(false))
    return x * rsqrt(statistics.variance + epsilon) * weight_along(l, "gamma", axes);
  const Val scale = optional_weight(l, "scale", "gamma", axes);
  return standardize(x, statistics, epsilon, scale, optional_weight(l, "center", "beta", axes));
}

Val rms_normalization(Layer& l) {
  const Ints axes = axes_of(l);
  const Val mean_square = reduce(Reduction::mean, square(l.floats()), axes, true);
  return l.floats() * rsqrt(mean_square + l.config["epsilon"].number(1e-6)) * weight_along(l, "scale", axes);
}

Val group_normalization(Layer& l) {
  if (l.mask() && l.origin.major < 3) refuse("a mask is not supported here");
  const Ints axes = axes_of(l);
  const int64_t axis = axes[0] + l.rank();
  const Val shape = shape_of(l[0]);
  const int64_t count = l.config["groups"].integer(32);
  require(count > 0 || count == -1, "it cannot have {} groups", count);
  const Val groups =
      count == -1 ? dim(l[0], axis) : l.builder.number(static_cast<double>(count), DType::int32);
  const Val halves = stack({groups, dim(l[0], axis) / groups});
  const Val x =
      reshape(l.floats(), concat({slice_axis(shape, 0, 0, axis), halves, slice_axis(shape, 0, axis + 1)}, 0));
  Ints others;
  for (int64_t other = 1; other <= l.rank(); ++other) {
    if (other != axis) others.push_back(other);
  }
  Val y = reshape(standardize(x, moments(x, others, true), l.config["epsilon"].number(1e-3), {}, {}), shape);
  if (const Val scale = optional_weight(l, "scale", "gamma", axes)) y = y * scale;
  const Val offset = optional_weight(l, "center", "beta", axes);
  return offset ? y + offset : y;
}

constexpr LayerRule kRules[] = {
    {"BatchNormalization BatchNormalizationV1 SyncBatchNormalization",
     [](Layer& l) { return batch_normalization(l); }, kKeepsMask},
    {"LayerNormalization", [](Layer& l) { return layer_normalization(l); }, kKeepsMask},
    {"RMSNormalization", [](Layer& l) { return rms_normalization(l); }},
    {"GroupNormalization", [](Layer& l) { return group_normalization(l); }, kKeepsMask},
    {"UnitNormalization",
     [](Layer& l) { return unit_length(l.floats(), axes_of(l), l.origin.major < 3 ? 1e-12 : 1e-24); },
     kKeepsMask},
};

}  // namespace

LayerRules normalization_layers() { return kRules; }

}  // namespace thaw::core::keras
