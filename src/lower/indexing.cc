// Reading and writing tensors at indices.
#include "lower/indexing.h"

#include "base/text.h"
#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/late_axis.h"
#include "ops/layout.h"
#include "ops/scatter.h"
#include "ops/sequence.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

Vals gather_on_axis(Call& c) {
  return along_axis(op::gather, {c[0], c[1]}, c[2], {{"batch_dims", c.integer("batch_dims", 0)}});
}

Val scatter_into_input(Call& c, Combine function) {
  return scatter(function, c[0], c[1], c[2], bad_indices(c));
}

// The row numbers of these ops wrap around.
Val update_rows(Call& c, Combine function) {
  return scatter_rows(function, c[0], floor_mod(c[1], maximum(dim(c[0], 0), 1)), c[2]);
}

Val stitch_halves(Call& c) { return stitch(c.range(0, c.count() / 2), c.range(c.count() / 2, c.count())); }

constexpr Lowering kLowerings[] = {
    {"Gather", [](Call& c) { return gather(c[0], c[1]); }},
    {"GatherV2", [](Call& c) { return gather_on_axis(c); }},
    {"GatherNd", [](Call& c) { return gather_nd(c[0], c[1], bad_indices(c)); }},
    {"GatherTree Addons>GatherTree", [](Call& c) { return trace_beams(c[0], c[1], c[2], c[3]); }},

    {"ScatterNd",
     [](Call& c) { return scatter(Combine::add, zeros(c[2], c[1].dtype()), c[0], c[1], bad_indices(c)); }},
    {"TensorScatterUpdate", [](Call& c) { return scatter_into_input(c, Combine::replace); }},
    {"TensorScatterAdd ScatterNdNonAliasingAdd", [](Call& c) { return scatter_into_input(c, Combine::add); }},
    {"TensorScatterSub", [](Call& c) { return scatter_into_input(c, Combine::sub); }},
    {"TensorScatterMin", [](Call& c) { return scatter_into_input(c, Combine::min); }},
    {"TensorScatterMax", [](Call& c) { return scatter_into_input(c, Combine::max); }},
    {"InplaceUpdate", [](Call& c) { return update_rows(c, Combine::replace); }},
    {"InplaceAdd", [](Call& c) { return update_rows(c, Combine::add); }},
    {"InplaceSub", [](Call& c) { return update_rows(c, Combine::sub); }},

    {"OneHot", [](Call& c) { return one_hot(c[0], c[1], c[2], c[3], c.integer("axis", -1)); }},
    {"DynamicPartition", [](Call& c) { return partition(c[0], c[1], c.attrs.integer("num_partitions")); }},
    {"DynamicStitch ParallelDynamicStitch", [](Call& c) { return stitch_halves(c); }},
};

}  // namespace

Skip bad_indices(const Call& c) {
  const std::string policy = c.text("bad_indices_policy", "");
  if (policy == "IGNORE") return Skip::out_of_range;
  require(policy.empty() || policy == "DEFAULT" || policy == "ERROR", "{} is not a policy for bad indices",
          quote(policy));
  return Skip::none;
}

Family indexing_lowerings() { return kLowerings; }

}  // namespace thaw::core
