#include "ops/attention.h"

#include "device/choosers/layers.h"
#include "device/choosers/tables.h"
#include "device/conversion.h"
#include "ops/strided.h"

namespace thaw::core::device {
namespace {

constexpr size_t kMask = 3;
// cuDNN compiles a kernel for each shape, which takes about a second. Fewer scores than this, for one head,
// stay in the cache and would not repay it.
constexpr int64_t kLeastFusedScores = 128 * 128;

// An operand with its axes in the order of the formula.
Layout operand_layout(const Site& site, int which) {
  const Layout stored = dense_layout(site.shape(which));
  Layout seen;
  for (const int64_t axis : attention_order(site.node.attrs(), which)) {
    seen.dims.push_back(stored.dims[axis]);
    seen.strides.push_back(stored.strides[axis]);
  }
  return seen;
}

Layout result_layout(const Site& site) {
  const Layout stored = dense_layout(site.outputs[0].shape);
  const std::span<const int64_t> order = attention_order(site.node.attrs(), kAttentionResult);
  Layout seen = stored;
  for (size_t i = 0; i < order.size(); ++i) {
    seen.dims[order[i]] = stored.dims[i];
    seen.strides[order[i]] = stored.strides[i];
  }
  return seen;
}

// Only without a mask: a row that a mask hides altogether must come out as TensorFlow's rounding leaves it.
RoutinePtr make_fused(const Site& site, Attention all) {
  if (site.inputs.size() > kMask || all.y.dims.size() > 4) return nullptr;
  for (Layout* layout : {&all.y, &all.q, &all.k, &all.v}) {
    while (layout->dims.size() < 4) {
      layout->strides.insert(layout->strides.begin(), layout->extent());
      layout->dims.insert(layout->dims.begin(), 1);
    }
    const bool is_broadcast = layout->dims[0] != all.y.dims[0] || layout->dims[1] != all.y.dims[1];
    if (is_broadcast || layout->dims[3] % 8 != 0) return nullptr;
  }
  // For a single query, some cuDNN from 9.19 to 9.25 give wrong numbers on Blackwell.
  if (all.q.dims[2] == 1) return nullptr;
  return all.q.dims[2] * all.k.dims[2] >= kLeastFusedScores ? site.device.make(all) : nullptr;
}

RoutinePtr make_softmax(const Site& site, const Shape& scores, const Shape& weights, DType dtype) {
  using kernels::MaskedSoftmax;
  const Attrs& attrs = site.node.attrs();
  const bool is_masked = site.inputs.size() > kMask;
  const PerAxis in_scores = broadcast_strides(scores, weights.rank());
  const PerAxis in_mask = broadcast_strides(is_masked ? site.shape(kMask) : Shape(), weights.rank());
  const auto steps = [&](int axis) {
    return kernels::Nest::Places{narrow(in_scores[axis]), narrow(in_mask[axis])};
  };
  MaskedSoftmax kernel{
      .steps = steps(weights.rank() - 1),
      .row_count = narrow(weights.slice(0, -1).size()),
      .length = narrow(weights[-1]),
      .scale = static_cast<float>(attrs.real("scale")),
      .fill = static_cast<float>(attrs.get_or("fill", 0.0)),
      .masking = !is_masked          ? MaskedSoftmax::unmasked
                 : attrs.has("fill") ? MaskedSoftmax::fills
                                     : MaskedSoftmax::adds,
      .masks = *element_of(is_masked ? site.inputs[kMask].dtype : dtype),
      .weights = *element_of(dtype),
  };
  for (int axis = weights.rank() - 2; axis >= 0; --axis)
    kernel.rows.loops[kernel.rows.depth++] = {kernels::Divisor(weights[axis]), steps(axis)};
  // Four scores for each lane.
  while (int64_t{4} << kernel.teams.shift < weights[-1] && 1U << kernel.teams.shift < kernels::kThreads)
    ++kernel.teams.shift;
  return site.device.make(
      Launch(kernel, ceil_div(kernel.row_count, kernels::kThreads >> kernel.teams.shift)));
}

DeviceKernel in_three_steps(const Site& site, const Attention& all, DType factors) {
  const Shape q(all.q.dims), k(all.k.dims);
  const Shape scores = broadcast(q.slice(0, -2), k.slice(0, -2)) + Shape{q[-2], k[-2]};
  const bool is_masked = site.inputs.size() > kMask;
  const Shape weights = is_masked ? broadcast(scores, site.shape(kMask)) : scores;
  if (weights.size() > kernels::kMostElements || weights.rank() > int{kernels::kMostAxes} + 1) return {};
  const Type& y = site.outputs[0];
  const DType result = factors == DType::float32 ? factors : y.dtype;
  Device& device = site.device;
  const RoutinePtr score = make_bare_product(
      device, describe_product({all.q}, {all.k, true}, dense_layout(scores), factors, DType::float32));
  const RoutinePtr softmax = make_softmax(site, scores, weights, factors);
  const RoutinePtr mix =
      make_bare_product(device, describe_product({dense_layout(weights)}, {all.v}, all.y, factors, result));
  const RoutinePtr conversion =
      result == y.dtype ? nullptr : make_conversion(device, result, y.dtype, y.shape.size());
  return {"attention by products", [=](Call& call) {
            Lane& lane = call.lane;
            const Tensor raw = lane.allocate(DType::float32, scores);
            const Tensor soft = lane.allocate(factors, weights);
            const Tensor mixed = conversion ? lane.allocate(result, call.output().shape()) : call.output();
            lane.launch(score, {call.as(1, factors), call.as(0, factors), {}, {}, raw});
            lane.launch(softmax, {raw, is_masked ? call[kMask] : Tensor(), soft});
            lane.launch(mix, {call.as(2, factors), soft, {}, {}, mixed});
            if (conversion) lane.launch(conversion, {mixed, call.output()});
          }};
}

DeviceKernel choose_attention(const Site& site) {
  if (!is_indexable(site) || site.shape(1).size() == 0) return {};
  const Attention all{operand_layout(site, 0), operand_layout(site, 1), operand_layout(site, 2),
                      result_layout(site), static_cast<float>(site.node.attrs().real("scale"))};
  const auto is_half = [](const Type& type) { return type.dtype == DType::float16; };
  const bool has_halves = std::ranges::all_of(site.inputs.first(kMask), is_half);
  if (const RoutinePtr fused = has_halves && is_half(site.outputs[0]) ? make_fused(site, all) : nullptr) {
    return {"attention",
            [fused](Call& call) { call.lane.launch(fused, {call[0], call[1], call[2], call.output()}); }};
  }
  return in_three_steps(site, all, has_halves ? DType::float16 : DType::float32);
}

}  // namespace

DeviceOps attention_ops() { return {{&op::attention, nullptr, choose_attention, 0, Halves::follows, true}}; }

}  // namespace thaw::core::device
