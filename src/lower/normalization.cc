// Batch normalisation, as plain arithmetic that the optimiser folds into its neighbours, and LRN.
#include "lower/families.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/lrn.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

// What training makes of the running statistics: it moves them towards the batch's unbiased ones.
Moments updated_statistics(Call& c, Val x, const Moments& batch) {
  const Val count = size_of(x, DType::int64) / maximum(dim(x, -1, DType::int64), 1);
  const Val unbiased = batch.variance * (cast(count, x.dtype()) / cast(maximum(count - 1, 1), x.dtype()));
  const double rate = c.real("exponential_avg_factor", 1);
  if (rate == 1) return {batch.mean, unbiased};
  return {(1 - rate) * c[3] + rate * batch.mean, (1 - rate) * c[4] + rate * unbiased};
}

Vals fused_batch_norm(Call& c) {
  const std::string format = c.text("data_format", "NHWC");
  const int rank = c[0].shape().rank() == 5 || format.size() == 5 ? 5 : 4;
  const bool is_channels_first = format.starts_with("NC");
  const Val x = cast(is_channels_first ? to_channels_last(c[0], rank) : c[0], compute_type(c[0].dtype()));

  const bool is_training = c.flag("is_training", true);
  const Moments used =
      is_training ? moments(x, rank == 5 ? Ints{0, 1, 2, 3} : Ints{0, 1, 2}, false) : Moments{c[3], c[4]};
  const Moments running = is_training ? updated_statistics(c, x, used) : used;
  const Val y = cast(standardize(x, used, c.real("epsilon", 1e-4F), c[1], c[2]), c[0].dtype());
  Vals outputs = {is_channels_first ? to_channels_first(y, rank) : y, running.mean, running.variance,
                  used.mean, used.variance};
  if (c.op == "FusedBatchNormV3") outputs.push_back(c.builder.number(0, x.dtype()));  // cuDNN's scratch space
  return outputs;
}

// The inputs are x, mean, variance, offset and scale.
Val global_batch_norm(Call& c) {
  const Val scale = c.attrs.flag("scale_after_normalization") ? c[4] : Val{};
  return standardize(c[0], {c[1], c[2]}, c.attrs.real("variance_epsilon"), scale, c[3]);
}

Val lrn(Call& c) {
  return build(op::lrn, {c[0]},
               {{"radius", c.integer("depth_radius", 5)},
                {"bias", c.real("bias", 1)},
                {"alpha", c.real("alpha", 1)},
                {"beta", c.real("beta", 0.5)}});
}

constexpr Lowering kLowerings[] = {
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", [](Call& c) { return fused_batch_norm(c); }, 1},
    {"BatchNormWithGlobalNormalization", [](Call& c) { return global_batch_norm(c); }},
    {"LRN", [](Call& c) { return lrn(c); }},
};

}  // namespace

Family normalization_lowerings() { return kLowerings; }

}  // namespace thaw::core
