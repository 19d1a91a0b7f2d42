// Ops that scale a tensor by its own statistics, or by stored ones.
#include <cmath>

#include "formats/openvino/reader/operation.h"
#include "lower/channels_first.h"
#include "lower/recipes.h"
#include "ops/lrn.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;
using channels_first::per_channel;

Val softmax_along(N n, Val (*function)(Val)) { return along_last_axis(n[0], n.integer("axis", 1), function); }

Val mean_variance(N n) {
  const Val x = n[0];
  Ints axes = n.opset >= 6 ? n.fixed(1, "axes") : n.ints("reduction_axes");
  if (n.opset < 6 && axes.empty()) axes = axes_between(n.flag("across_channels") ? 1 : 2, known_rank(x));
  const Moments found = moments(x, axes, true);
  if (!n.flag("normalize_variance", true)) return x - found.mean;
  if (n.choice("eps_mode", "inside_sqrt outside_sqrt") == "inside_sqrt")
    return standardize(x, found, n.real("eps"), {}, {});
  return (x - found.mean) / (sqrt(found.variance) + n.real("eps"));
}

Val normalize_l2(N n) {
  const Val x = n[0];
  const Ints axes = n.fixed(1, "axes");
  if (axes.empty()) return cast(not_equal(x, 0), x.dtype());
  if (n.choice("eps_mode", "add max") == "max") return unit_length(x, axes, n.real("eps"));
  return x * rsqrt(reduce(Reduction::sum, square(x), axes, true) + n.real("eps"));
}

// The first version has the scale and the offset before the data.
Val batch_norm(N n) {
  const size_t data = n[0].shape().rank() == 1 ? 2 : 0, scale = data == 0 ? 1 : 0;
  const auto planes = [&](size_t i) { return per_channel(n[i], n[data]); };
  return standardize(n[data], {planes(3), planes(4)}, n.real("epsilon"), planes(scale), planes(scale + 1));
}

Val group_norm(N n) {
  const Val x = n[0];
  const Val groups = reshape(x, stack({length_of(x, 0), n.index(n.integer("num_groups")), n.index(-1)}));
  const Val y =
      reshape(standardize(groups, moments(groups, {2}, true), n.real("epsilon"), {}, {}), dims_of(x));
  return y * per_channel(n[1], x) + per_channel(n[2], x);
}

Val local_response(N n) {
  const Val x = n[0];
  const int rank = known_rank(x);
  const Ints axes = n.fixed(1, "axes");
  const int64_t size = n.integer("size");
  if (size % 2 != 1) refuse("its size should be odd, not {}", size);
  const double alpha = n.real("alpha") / std::pow(size, axes.size()), beta = n.real("beta"),
               bias = n.real("bias");
  if (axes == Ints{1}) {
    const Attrs attrs{{"radius", size / 2}, {"bias", bias}, {"alpha", alpha}, {"beta", beta}};
    return to_channels_first(build(op::lrn, {to_channels_last(x, rank)}, attrs), rank);
  }
  if (axes != axes_between(2, rank)) refuse("it should go across the channels, or across all spatial axes");
  const Ints margins(axes.size(), size / 2);
  const Val sums = channels_first::pool_sums(square(x), Ints(axes.size(), size),
                                             {.pads_before = margins, .pads_after = margins});
  return x * pow(bias + alpha * sums, -beta);
}

constexpr OpRule kRules[] = {
    {"SoftMax", [](N n) { return softmax_along(n, softmax); }},
    {"LogSoftmax", [](N n) { return softmax_along(n, log_softmax); }},
    {"MVN", [](N n) { return mean_variance(n); }},
    {"NormalizeL2", [](N n) { return normalize_l2(n); }},
    {"GRN",
     [](N n) { return n[0] * rsqrt(reduce(Reduction::sum, square(n[0]), Ints{1}, true) + n.real("bias")); }},
    {"BatchNormInference", [](N n) { return batch_norm(n); }},
    {"GroupNormalization", [](N n) { return group_norm(n); }},
    {"LRN", [](N n) { return local_response(n); }},
};

}  // namespace

OpRules normalization_rules() { return kRules; }

}  // namespace thaw::core::openvino
