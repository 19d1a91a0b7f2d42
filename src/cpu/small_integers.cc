// Counters, conditions and the arithmetic of shapes, which are most of the nodes in a loop's body.
#include "cpu/choosers.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kMostElements = kMaxRank;

template <typename T, typename Function>
Kernel scalar_kernel(Function /*function*/) {
  return {"scalar", [](KernelCall& k) {
            using Result = std::invoke_result_t<Function, T, T>;
            *k.output().data<Result>() = Function()(*k[0].data<T>(), *k[1].data<T>());
          }};
}

Kernel choose_scalar(Binary function, DType dtype) {
  if (dtype == DType::boolean && function == Binary::logical_and)
    return scalar_kernel<bool>(std::logical_and());
  if (dtype != DType::int32) return {};
  switch (function) {
    case Binary::add:
      return scalar_kernel<int32_t>(std::plus());
    case Binary::sub:
      return scalar_kernel<int32_t>(std::minus());
    case Binary::mul:
      return scalar_kernel<int32_t>(std::multiplies());
    case Binary::less:
      return scalar_kernel<int32_t>(std::less());
    case Binary::greater_equal:
      return scalar_kernel<int32_t>(std::greater_equal());
    case Binary::equal:
      return scalar_kernel<int32_t>(std::equal_to());
    default:
      return {};
  }
}

// The reference kernel, skipped while its inputs are those of the last time, as dimensions mostly are.
class Remembering {
 public:
  explicit Remembering(const OpDef& op) : op_(&op) {}

  void operator()(KernelCall& k) {
    if (result_ && has_seen(k)) return k.set_output(0, result_);
    result_.reset();
    seen_.clear();
    for (int i = 0; i < counted(k); ++i)
      seen_.insert(seen_.end(), k[i].bytes(), k[i].bytes() + k[i].byte_size());
    op_->reference(k);
    result_ = k.output().retained();
  }

 private:
  // A kernel is chosen anew for other shapes, which are all that ShapeOf reads.
  int counted(const KernelCall& k) const { return op_ == &op::shape_of ? 0 : k.count(); }

  bool has_seen(const KernelCall& k) const {
    const std::byte* seen = seen_.data();
    for (int i = 0; i < counted(k); seen += k[i++].byte_size()) {
      if (!std::equal(k[i].bytes(), k[i].bytes() + k[i].byte_size(), seen)) return false;
    }
    return true;
  }

  const OpDef* op_;
  std::vector<std::byte> seen_;
  Tensor result_;
};

bool is_small(DType dtype, const Shape& shape) {
  return is_index(dtype) && shape.is_static() && shape.size() <= kMostElements;
}

}  // namespace

Kernel choose_for_small_integers(const KernelSite& site) {
  const OpDef& op = site.node.op();
  if (site.outputs.size() != 1) return {};
  if (&op == &op::binary && site[0].size() == 1 && site[1].size() == 1)
    return choose_scalar(binary_function(site.node.attrs()), site[0].dtype());
  if (op.effects != 0 || op.is_view || !is_small(site.outputs[0].dtype, site.outputs[0].shape)) return {};
  const auto is_small_input = [](const Tensor* input) { return is_small(input->dtype(), input->shape()); };
  if (&op != &op::shape_of && !std::ranges::all_of(site.inputs, is_small_input)) return {};
  return {"remembered", Remembering(op)};
}

}  // namespace thaw::core::cpu
