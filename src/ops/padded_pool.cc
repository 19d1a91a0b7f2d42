#include "ops/padded_pool.h"

#include "ops/pad.h"
#include "ops/pool.h"

namespace thaw::core {
namespace {

void infer_padded_pool(Infer& in) { op::pool.infer(in); }

void run_padded_pool(KernelCall& k) {
  const Window window = Window::of(k.attrs);
  Ints margins{0, 0};
  for (int axis = 0; axis < window.rank(); ++axis) {
    margins.insert(margins.end(), {window.pads_before[axis], window.pads_after[axis]});
  }
  margins.insert(margins.end(), {0, 0});
  const std::vector<Tensor> padded =
      evaluate(op::pad, {{"mode", std::string("constant")}},
               {k[0], Tensor::of({k[0].rank(), 2}, margins), Tensor::zeros(k[0].dtype(), {})});
  Attrs attrs = k.attrs;
  attrs.set("pads_before", Ints(window.rank(), 0));
  attrs.set("pads_after", Ints(window.rank(), 0));
  k.set_output(0, evaluate(op::pool, attrs, padded).front());
}

}  // namespace

const OpDef op::padded_pool{"PaddedPool", {1}, infer_padded_pool, run_padded_pool};

}  // namespace thaw::core
