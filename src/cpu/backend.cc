#include "cpu/backend.h"

#include "cpu/choosers.h"
#include "cpu/kernels/simd/api.h"
#include "cpu/narrow.h"
#include "ops/attention.h"
#include "ops/bottleneck.h"
#include "ops/candidates.h"
#include "ops/conv.h"
#include "ops/fused.h"
#include "ops/layer_norm.h"
#include "ops/matmul.h"
#include "ops/padded_pool.h"
#include "ops/pool.h"
#include "ops/recurrence.h"
#include "ops/reduce.h"
#include "ops/scaled_conv.h"
#include "rewrite/precision.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

bool has_float_work(const KernelSite& site) {
  const auto is_empty = [](const Tensor* input) { return input->size() == 0; };
  return !site.inputs.empty() && site[0].dtype() == DType::float32 &&
         std::ranges::none_of(site.inputs, is_empty) && site.outputs.size() == 1 &&
         site.outputs[0].dtype == DType::float32 && site.outputs[0].shape.size() > 0;
}

class CpuBackend : public Backend {
 public:
  std::vector<Rules> phases() const override {
    return {widening_rules(),
            compound_rules(),
            fusion_rules(),
            {{"move_stride_into_producer", &op::fused_conv, move_stride_into_producer},
             {"fold_padding_into_pool", &op::pool, fold_padding_into_pool}},
            narrow_rules(),
            {{"fuse_bottleneck", &op::fused_conv, cpu::fuse_bottleneck}},
            candidate_rules(),
            demand_rules(),
            {{"fuse_scaled_conv", &op::conv, fuse_scaled_conv},
             {"fuse_scaled_conv", &op::fused_conv, fuse_scaled_conv}},
            formula_rules()};
  }

  Kernel choose_kernel(const KernelSite& site) const override {
    if (site.node.is(op::recurrence)) return cpu::choose_recurrence(site, workshop_);
    if (Kernel narrow = cpu::choose_narrow(site, workshop_); narrow.run) return narrow;
    if (!has_float_work(site)) return cpu::choose_for_small_integers(site);
    const Fusion* fusion = Fusion::of(site.node.op());
    const OpDef* op = fusion ? fusion->core : &site.node.op();
    if (op == &op::conv) return cpu::choose_conv(site, workshop_);
    if (op == &op::conv_transpose) return cpu::choose_conv_transpose(site, workshop_);
    if (op == &op::matmul) return cpu::choose_matmul(site, workshop_);
    if (op == &op::fused_bottleneck) return cpu::choose_bottleneck(site, workshop_);
    if (op == &op::scaled_conv) return cpu::choose_scaled_conv(site, workshop_);
    if (op == &op::conv_on_demand) return cpu::choose_conv_on_demand(site, workshop_);
    if (op == &op::pool || op == &op::padded_pool) return cpu::choose_pool(site);
    if (op == &op::attention) return cpu::choose_attention(site);
    if (op == &op::layer_norm) return cpu::choose_layer_norm(site);
    if (op == &op::reduce) return cpu::choose_reduce(site);
    if (op == &op::softmax) return cpu::choose_softmax(site);
    return cpu::choose_elementwise(site);
  }

 private:
  mutable cpu::Workshop workshop_;
};

}  // namespace

std::shared_ptr<const Backend> make_cpu_backend() { return std::make_shared<CpuBackend>(); }
std::string cpu_instruction_set() { return cpu::simd::target().name; }

}  // namespace thaw::core
