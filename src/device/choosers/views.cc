#include "device/choosers/tables.h"
#include "ops/list.h"
#include "ops/list_elements.h"
#include "ops/shape.h"

// Ops that need no kernel, but at most copies.

namespace thaw::core::device {
namespace {

DeviceKernel choose_view(const Site& site) {
  return {"view",
          [shape = site.outputs[0].shape](Call& call) { call.set_output(0, call[0].reshaped(shape)); }};
}

DeviceKernel choose_list_gather(const Site& site) {
  return {"copies", [&attrs = site.node.attrs(), shape = site.value(1),
                     positions = site.inputs.size() > 2 ? site.value(2) : Tensor()](Call& call) {
            const GatheredElements gathered = gather_elements(call[0], shape, positions, attrs);
            const Tensor stacked = call.output(0, gathered.stacked_shape);
            int64_t row = 0;
            for (const Tensor& element : gathered.elements) call.lane.copy(stacked.row(row++), element);
          }};
}

}  // namespace

DeviceOps view_ops() {
  return {
      {&op::reshape, nullptr, choose_view, 0b10, Halves::moves},
      {&op::expand_dims, nullptr, choose_view, 0b10, Halves::moves},
      {&op::squeeze, nullptr, choose_view, 0, Halves::moves},
      {&op::ensure_shape, nullptr, choose_view, 0, Halves::moves},
      {&op::list_gather, [](const Node& node) { return is_plain(node.output()->type.dtype); },
       choose_list_gather, 0b110},
  };
}

}  // namespace thaw::core::device
