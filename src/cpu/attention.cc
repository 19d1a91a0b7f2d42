// Runs attention head by head, reading each from where it lies among the others.
#include "cpu/kernels/attention.h"

#include "base/parallel.h"
#include "cpu/choosers.h"
#include "ops/attention.h"
#include "ops/strided.h"

namespace thaw::core::cpu {
namespace {

class AttentionKernel {
 public:
  explicit AttentionKernel(const KernelSite& site) {
    const Attrs& attrs = site.node.attrs();
    const Shape& result = site.outputs[0].shape;
    const int rank = result.rank();
    Shape shape = result;
    for (int i = 0; i < 3; ++i) {
      const PerAxis strides = broadcast_strides(site[i].shape(), rank);
      const std::span<const int64_t> order = attention_order(attrs, i);
      for (int axis = 0; axis < rank; ++axis) strides_[i][axis] = strides[order[axis]];
    }
    const PerAxis result_strides = row_major_strides(result);
    const std::span<const int64_t> result_order = attention_order(attrs, kAttentionResult);
    for (int axis = 0; axis < rank; ++axis) {
      strides_[kResult][result_order[axis]] = result_strides[axis];
      shape.set(result_order[axis], result[axis]);
    }
    if (site.inputs.size() > kMask) strides_[kMask] = broadcast_strides(site[kMask].shape(), rank);
    batch_ = shape.slice(0, -2);
    const auto step = [&](int i) { return strides_[i][rank - 2]; };
    head_ = {.queries = shape[-2],
             .keys = site[2].dim(attention_order(attrs, 2)[rank - 2]),
             .depth = site[0].dim(-1),
             .width = shape[-1],
             .q = {nullptr, step(0)},
             .k = {nullptr, step(1)},
             .v = {nullptr, step(2)},
             .rule = {static_cast<float>(attrs.real("scale")),
                      {nullptr, step(kMask), strides_[kMask][rank - 1] == 0},
                      attrs.has("fill"),
                      static_cast<float>(attrs.get_or("fill", 0.0))},
             .result_step = step(kResult)};
  }

  // A head is split only for want of others, as each part copies its keys and values.
  void operator()(KernelCall& k) const {
    float* const result = k.output().data<float>();
    const int64_t heads = batch_.size();
    const int64_t blocks = ceil_div(head_.queries, kQueryBlock);
    const int64_t parts = std::min(blocks, ceil_div(int64_t{4} * parallel_threads(), heads));
    const int64_t cost = (head_.queries / parts + 2) * head_.keys * (head_.depth + head_.width + 16) / 16;
    parallel_ranges(heads * parts, cost, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task % parts;
        attend(head_at(k, result, task / parts), blocks * part / parts, blocks * (part + 1) / parts);
      }
    });
  }

 private:
  static constexpr int kMask = 3, kResult = 4;

  AttentionHead head_at(const KernelCall& k, float* result, int64_t position) const {
    const Coordinates at(batch_, position);
    const auto offset = [&](int i) {
      int64_t sum = 0;
      for (int axis = 0; axis < batch_.rank(); ++axis) sum += at[axis] * strides_[i][axis];
      return sum;
    };
    const auto operand = [&](int i) { return i < k.count() ? k[i].data<float>() + offset(i) : nullptr; };
    AttentionHead head = head_;
    head.q.data = operand(0);
    head.k.data = operand(1);
    head.v.data = operand(2);
    head.rule.mask.data = operand(kMask);
    head.result = result + offset(kResult);
    return head;
  }

  Shape batch_;
  std::array<PerAxis, kResult + 1> strides_{};  // of the operands and the result, along the product's axes
  AttentionHead head_;
};

}  // namespace

Kernel choose_attention(const KernelSite& site) { return {"attention", AttentionKernel(site)}; }

}  // namespace thaw::core::cpu
