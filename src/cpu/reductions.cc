// Chooses the kernels of sums, means, maxima, layer normalisation and softmax.
#include "base/parallel.h"
#include "cpu/choosers.h"
#include "cpu/kernels/simd/api.h"
#include "ops/reduce.h"

namespace thaw::core::cpu {
namespace {

// A tensor as [outer, reduced, inner].
struct Blocks {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;
};

// Nothing if an axis that is kept lies between two that are reduced.
std::optional<Blocks> split_at_axes(const Shape& shape, const Ints& axes) {
  Blocks blocks;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (std::ranges::none_of(axes, [&](int64_t other) { return shape.normalize_axis(other) == axis; })) {
      (blocks.reduced == 1 ? blocks.outer : blocks.inner) *= shape[axis];
    } else if (blocks.inner == 1) {
      blocks.reduced *= shape[axis];
    } else {
      return std::nullopt;
    }
  }
  return blocks;
}

void sum(const Blocks& blocks, const float* from, float divisor, float* to) {
  const int64_t reduced = blocks.reduced;
  const int64_t inner = blocks.inner;
  if (inner == 1) {
    return parallel_ranges(blocks.outer, reduced / 4 + 16, [&](int64_t begin, int64_t end) {
      simd::sum_rows(from + begin * reduced, end - begin, reduced, divisor, to + begin);
    });
  }
  constexpr int64_t kStrip = 64;  // columns
  const int64_t strips = ceil_div(inner, kStrip);
  parallel_ranges(blocks.outer * strips, reduced * kStrip / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t block = i / strips;
      const int64_t column = i % strips * kStrip;
      simd::sum_columns(from + block * reduced * inner + column, inner, reduced,
                        std::min(kStrip, inner - column), divisor, to + block * inner + column);
    }
  });
}

Kernel row_maxima(const Blocks& blocks) {
  return {"vector", [rows = blocks.outer, columns = blocks.reduced](KernelCall& k) {
            const float* from = k[0].data<float>();
            float* to = k.output().data<float>();
            parallel_ranges(rows, columns / 4 + 16, [&](int64_t begin, int64_t end) {
              simd::max_rows(from + begin * columns, end - begin, columns, to + begin);
            });
          }};
}

}  // namespace

Kernel choose_reduce(const KernelSite& site) {
  const Reduction function = reduction_function(site.node.attrs());
  if (function != Reduction::sum && function != Reduction::mean && function != Reduction::max) return {};
  const std::optional<Blocks> blocks = split_at_axes(site[0].shape(), site[1].to_ints());
  if (!blocks || blocks->reduced == 1) return {};
  if (function == Reduction::max) return blocks->inner == 1 ? row_maxima(*blocks) : Kernel();
  const float divisor = function == Reduction::mean ? static_cast<float>(blocks->reduced) : 1;
  return {"vector", [blocks = *blocks, divisor](KernelCall& k) {
            sum(blocks, k[0].data<float>(), divisor, k.output().data<float>());
          }};
}

Kernel choose_layer_norm(const KernelSite& site) {
  const Attrs& attrs = site.node.attrs();
  return {"vector", [epsilon = static_cast<float>(attrs.real("epsilon")),
                     centers = attrs.flag("centers")](KernelCall& k) {
            const simd::Normalization how{k[1].data<float>(), k[2].data<float>(), epsilon, centers};
            const int64_t columns = k[0].dim(-1);
            const float* from = k[0].data<float>();
            float* to = k.output().data<float>();
            parallel_ranges(k[0].size() / columns, columns + 64, [&](int64_t begin, int64_t end) {
              simd::normalize_rows(how, from + begin * columns, end - begin, columns, to + begin * columns);
            });
          }};
}

Kernel choose_softmax(const KernelSite& site) {
  if (site.node.attrs().flag("log")) return {};
  return {"vector", [](KernelCall& k) {
            const int64_t columns = k[0].dim(-1);
            const float* from = k[0].data<float>();
            float* to = k.output().data<float>();
            parallel_ranges(k[0].size() / columns, 2 * columns + 64, [&](int64_t begin, int64_t end) {
              simd::softmax_rows(from + begin * columns, end - begin, columns, to + begin * columns);
            });
          }};
}

}  // namespace thaw::core::cpu
