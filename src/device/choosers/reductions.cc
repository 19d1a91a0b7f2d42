// Ops that go along lines of elements.
#include <bit>
#include <bitset>

#include "device/choosers/own.h"
#include "device/choosers/tables.h"
#include "ops/known.h"
#include "ops/layer_norm.h"
#include "ops/reduce.h"
#include "ops/widen.h"

namespace thaw::core::device {
namespace {

using kernels::Divisor;
using kernels::Element;
using kernels::Floats;
using kernels::Fold;
using kernels::kThreads;

// About what keeps a large GPU busy. It is not asked, so that a sum rounds alike on all.
constexpr int64_t kEnoughThreads = 1 << 17;

// Enough lanes to leave each about `share` elements, but at most `most`, which is a power of two.
uint32_t lanes_shift(int64_t length, int64_t share, int64_t most) {
  const int64_t lanes = std::clamp<int64_t>(ceil_div(length, share), 1, most);
  return std::bit_width(static_cast<uint64_t>(lanes - 1));
}

// [outer, length, inner], reduced to [outer, pieces, inner].
struct Pass {
  Pass(int64_t outer, int64_t length, int64_t inner) : outer(outer), length(length), inner(inner) {
    constexpr int64_t kShare = 4, kLongShare = 32, kLongestShare = 256, kWarp = 32;
    const bool is_busy = outer * inner >= kEnoughThreads;
    // Teams that lie side by side keep a warp's loads together.
    const auto abreast = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::min(inner, kWarp))));
    teams = {lanes_shift(length, is_busy && inner > 1 ? kLongShare : kShare, kThreads / abreast), inner > 1};
    const int64_t lanes = int64_t{1} << teams.shift;
    piece = lanes * (outer * inner * lanes >= kEnoughThreads ? kLongestShare : kLongShare);
    pieces = std::max<int64_t>(ceil_div(length, piece), 1);
  }

  int64_t totals() const { return outer * pieces * inner; }

  template <typename Folding>
  Launch launch(const Folding& folding) const {
    return {kernels::Reduce<Folding>{folding, teams, narrow(totals()), narrow(length), narrow(piece),
                                     Divisor(pieces), Divisor(inner)},
            ceil_div(totals(), kThreads >> teams.shift)};
  }

  int64_t outer, length, inner;
  kernels::Teams teams;
  int64_t piece, pieces;
};

// Each run of neighbouring axes is one line, and a long line takes several passes.
std::vector<Pass> plan_passes(const Site& site) {
  const Shape& x = site.shape(0);
  if (x.size() == 0) return {Pass(site.outputs[0].shape.size(), 0, 1)};
  std::bitset<kMaxRank> is_reduced;
  for (const int64_t axis : site.value(1).to_ints()) is_reduced.set(x.normalize_axis(axis));
  std::vector<Pass> passes;
  int64_t inner = 1;
  for (int end = x.rank(); end > 0;) {
    int64_t length = 1;
    while (end > 0 && (is_reduced[end - 1] || x[end - 1] == 1)) length *= x[--end];
    while (length > 1) length = passes.emplace_back(size_between(x, 0, end), length, inner).pieces;
    if (end > 0) inner *= x[--end];
  }
  if (passes.empty()) passes.emplace_back(x.size(), 1, 1);
  return passes;
}

// `launch_of(pass, from, to, is_last)` is given the types that the pass reads and writes.
DeviceKernel reducing(const Site& site, DType partial,
                      FunctionRef<Launch(const Pass&, Element, Element, bool)> launch_of) {
  if (!is_indexable(site)) return {};
  const std::vector<Pass> passes = plan_passes(site);
  std::vector<std::pair<RoutinePtr, int64_t>> steps;
  for (const Pass& pass : passes) {
    const bool is_last = &pass == &passes.back();
    const Element from = *element_of(steps.empty() ? site.inputs[0].dtype : partial);
    const Element to = *element_of(is_last ? site.outputs[0].dtype : partial);
    steps.emplace_back(site.device.make(launch_of(pass, from, to, is_last)), pass.totals());
  }
  return {"reduce", [steps, partial](Call& call) {
            Tensor from = call[0];
            for (size_t i = 0; i < steps.size(); ++i) {
              const Tensor to =
                  i + 1 == steps.size() ? call.output() : call.lane.allocate(partial, {steps[i].second});
              call.lane.launch(steps[i].first, {from, to});
              from = to;
            }
          }};
}

Fold fold_of(Reduction function) {
  using enum Reduction;
  if (function == sum || function == mean) return Fold::sum;
  if (function == prod) return Fold::prod;
  return function == min || function == all ? Fold::min : Fold::max;
}

bool takes_reduce(const Node& node) { return element_of(node.input(0)->type.dtype).has_value(); }

DeviceKernel choose_reduce(const Site& site) {
  const Reduction function = reduction_function(site.node.attrs());
  const Fold fold = fold_of(function);
  const int64_t divisor =
      function == Reduction::mean ? site.shape(0).size() / site.outputs[0].shape.size() : 1;
  const DType dtype = site.inputs[0].dtype;
  if (is_float(dtype)) {
    const float identity = std::array{0.0F, 1.0F, INFINITY, -INFINITY}[static_cast<int>(fold)];
    return reducing(site, DType::float32, [&](const Pass& pass, Element from, Element to, bool is_last) {
      return pass.launch(
          kernels::FloatFolding{from, to, fold, identity, is_last ? static_cast<float>(divisor) : 1});
    });
  }
  const auto wide = [](const Tensor& end) { return widened(end).item<int64_t>(); };
  const int64_t identity = std::array<int64_t, 4>{0, 1, wide(highest_finite(dtype)),
                                                  wide(lowest_finite(dtype))}[static_cast<int>(fold)];
  return reducing(site, DType::int64, [&](const Pass& pass, Element from, Element to, bool is_last) {
    return pass.launch(
        kernels::IntegerFolding{from, to, fold, identity, is_last ? std::max<int64_t>(divisor, 1) : 1});
  });
}

bool takes_arg_reduce(const Node& node) {
  const DType dtype = node.input(0)->type.dtype;
  return element_of(dtype) && dtype != DType::int64 && is_index(node.output()->type.dtype);
}

DeviceKernel choose_arg_reduce(const Site& site) {
  const bool finds_least = reduction_function(site.node.attrs()) == Reduction::min;
  return reducing(site, DType::int64, [&](const Pass& pass, Element from, Element to, bool is_last) {
    return pass.launch(kernels::KeyFolding{from, to, finds_least, is_last});
  });
}

bool takes_cumulative(const Node& node) {
  const DType dtype = node.input(0)->type.dtype;
  return (dtype == DType::float32 || is_index(dtype)) &&
         reduction_function(node.attrs()) != Reduction::logsumexp;
}

DeviceKernel choose_cumulative(const Site& site) {
  constexpr int64_t kLongLine = 2048, kFewLines = 64;  // which the host does faster, even with the copies
  const Attrs& attrs = site.node.attrs();
  const Shape& x = site.shape(0);
  const int axis = x.normalize_axis(site.value(1).to_int());
  const int64_t lines = x.size() / x[axis];
  if (!is_indexable(site) || (x[axis] > kLongLine && lines < kFewLines)) return {};
  const kernels::Cumulative scan{*element_of(site.inputs[0].dtype),
                                 fold_of(reduction_function(attrs)),
                                 attrs.flag("exclusive"),
                                 attrs.flag("reverse"),
                                 narrow(x[axis]),
                                 Divisor(size_between(x, axis + 1, x.rank()))};
  return launching("cumulative", site, {scan, lines});
}

kernels::Rows rows_at(const Site& site) {
  const int64_t length = site.shape(0)[-1], count = site.shape(0).size() / length;
  const bool is_packed = length % 4 == 0;
  const int64_t reads = is_packed ? length / 4 : length;
  const int64_t share = count * reads >= 4 * kEnoughThreads ? 4 : 1;
  return {Floats{*element_of(site.inputs[0].dtype), is_packed},
          Floats{*element_of(site.outputs[0].dtype), is_packed},
          {lanes_shift(reads, share, kThreads), false},
          narrow(count),
          narrow(reads)};
}

int64_t blocks_for(const kernels::Rows& rows) { return ceil_div(rows.count, kThreads >> rows.teams.shift); }

DeviceKernel choose_softmax(const Site& site) {
  if (!is_indexable(site)) return {};
  const kernels::Rows rows = rows_at(site);
  return launching("softmax", site,
                   {kernels::Softmax{rows, site.node.attrs().flag("log")}, blocks_for(rows)});
}

DeviceKernel choose_layer_norm(const Site& site) {
  if (!is_indexable(site)) return {};
  const Attrs& attrs = site.node.attrs();
  const kernels::Rows rows = rows_at(site);
  const kernels::LayerNorm norm{rows,
                                Floats{*element_of(site.inputs[1].dtype), rows.from.is_packed},
                                Floats{*element_of(site.inputs[2].dtype), rows.from.is_packed},
                                attrs.flag("centers"),
                                static_cast<float>(site.shape(0)[-1]),
                                static_cast<float>(attrs.real("epsilon"))};
  return launching("layer_norm", site, {norm, blocks_for(rows)}, {0, 1, 2});
}

}  // namespace

DeviceOps reduction_ops() {
  return {
      {&op::reduce, takes_reduce, choose_reduce, 0b10, Halves::computes},
      {&op::arg_reduce, takes_arg_reduce, choose_arg_reduce, 0b10},
      {&op::cumulative, takes_cumulative, choose_cumulative, 0b10},
      {&op::softmax, takes_floats, choose_softmax, 0, Halves::computes},
      {&op::layer_norm, takes_floats, choose_layer_norm, 0, Halves::computes},
  };
}

}  // namespace thaw::core::device
