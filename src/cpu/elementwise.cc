// Chooses the kernels of elementwise ops.
#include "ops/elementwise.h"

#include "base/parallel.h"
#include "cpu/fused_operands.h"
#include "cpu/kernels/simd/api.h"
#include "ops/strided.h"

namespace thaw::core::cpu {
namespace {

// Threads get whole groups of elements, so that they share no cache line.
constexpr int64_t kGroup = 64;

void for_groups(int64_t count, int64_t cost_of_group, FunctionRef<void(int64_t first, int64_t count)> run) {
  parallel_ranges(ceil_div(count, kGroup), cost_of_group, [&](int64_t begin, int64_t end) {
    run(begin * kGroup, std::min(end * kGroup, count) - begin * kGroup);
  });
}

std::optional<simd::Arithmetic> arithmetic_of(const Attrs& attrs) {
  switch (binary_function(attrs)) {
    case Binary::add:
      return simd::Arithmetic::add;
    case Binary::sub:
      return simd::Arithmetic::sub;
    case Binary::mul:
      return simd::Arithmetic::mul;
    case Binary::div:
      return simd::Arithmetic::div;
    case Binary::minimum:
      return simd::Arithmetic::minimum;
    case Binary::maximum:
      return simd::Arithmetic::maximum;
    default:
      return std::nullopt;
  }
}

// A broadcast as the fewest nested loops. The inner two are the vector kernel's rows and columns.
class BroadcastKernel {
 public:
  BroadcastKernel(simd::Arithmetic function, const Shape& a, const Shape& b, const Shape& result)
      : function_(function) {
    const PerAxis a_strides = broadcast_strides(a, result.rank());
    const PerAxis b_strides = broadcast_strides(b, result.rank());
    for (int axis = result.rank() - 1; axis >= 0; --axis) {
      const Loop next{result[axis], a_strides[axis], b_strides[axis]};
      if (next.count == 1) continue;
      Loop* inner = loops_.empty() ? nullptr : &loops_.back();
      if (inner && next.a_step == inner->count * inner->a_step &&
          next.b_step == inner->count * inner->b_step) {
        inner->count *= next.count;
      } else {
        loops_.push_back(next);
      }
    }
    if (loops_.empty()) loops_.push_back({1, 1, 1});
  }

  void operator()(KernelCall& k) const {
    const float* a = k[0].data<float>();
    const float* b = k[1].data<float>();
    Tensor& output = k.output();
    float* to = output.data<float>();
    const Loop& columns = loops_[0];
    if (loops_.size() == 1) {
      return for_groups(columns.count, kGroup / 2, [&](int64_t first, int64_t count) {
        simd::combine(function_, {a + first * columns.a_step, 0, columns.a_step == 0},
                      {b + first * columns.b_step, 0, columns.b_step == 0}, to + first, 1, count);
      });
    }
    parallel_ranges(output.size() / columns.count, columns.count / 2 + 8, [&](int64_t row, int64_t end) {
      while (row < end) row += run_rows(a, b, to, row, end - row);
    });
  }

 private:
  struct Loop {
    int64_t count, a_step, b_step;
  };

  // Runs as many of `most` rows as are evenly spaced, and says how many.
  int64_t run_rows(const float* a, const float* b, float* to, int64_t first, int64_t most) const {
    const Loop& columns = loops_[0];
    const Loop& rows = loops_[1];
    int64_t rest = first;
    for (size_t i = 1; rest > 0; rest /= loops_[i++].count) {
      a += rest % loops_[i].count * loops_[i].a_step;
      b += rest % loops_[i].count * loops_[i].b_step;
    }
    const int64_t count = std::min(most, rows.count - first % rows.count);
    simd::combine(function_, {a, rows.a_step, columns.a_step == 0}, {b, rows.b_step, columns.b_step == 0},
                  to + first * columns.count, count, columns.count);
    return count;
  }

  simd::Arithmetic function_;
  std::vector<Loop> loops_;  // the innermost first
};

}  // namespace

Kernel choose_unary(const KernelSite& site) {
  const std::optional<FusedActivation> activation = activation_of(site.node);
  if (!activation) return {};
  return {"vector", [activation = kernel_activation(*activation)](KernelCall& k) {
            const float* from = k[0].data<float>();
            float* to = k.output().data<float>();
            const int64_t cost = activation.kind <= Activation::leaky_relu ? kGroup / 2 : kGroup * 2;
            for_groups(k[0].size(), cost, [&](int64_t first, int64_t count) {
              simd::activate(activation, from + first, to + first, count);
            });
          }};
}

Kernel choose_binary(const KernelSite& site) {
  const std::optional<simd::Arithmetic> function = arithmetic_of(site.node.attrs());
  if (!function) return {};
  return {"vector", BroadcastKernel(*function, site[0].shape(), site[1].shape(), site.outputs[0].shape)};
}

}  // namespace thaw::core::cpu
