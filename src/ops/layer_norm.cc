#include "ops/layer_norm.h"

#include "ops/eager.h"
#include "ops/reduce.h"

namespace thaw::core {
namespace {

void infer_layer_norm(Infer& in) {
  if (in.common_dtype(0, 3) != DType::float32) refuse_dtype(in.dtype(0));
  require(compatible(in.shape(0)[-1], merge(in.shape(1, 1), in.shape(2, 1))[0]),
          "the shapes {} and {} do not fit", in.shape(0), in.shape(1));
  in.result(DType::float32, in.shape(0));
}

Tensor row_means(const Tensor& x) {
  return evaluate(op::reduce, {{"function", to_string(Reduction::mean)}, {"keep_dims", true}},
                  {x, Tensor::scalar<int32_t>(-1)})
      .front();
}

void run_layer_norm(KernelCall& k) {
  const Tensor y = k.attrs.flag("centers") ? compute(Binary::sub, k[0], row_means(k[0])) : k[0];
  const Tensor variance = compute(Binary::add, row_means(compute(Unary::square, y)), k.attrs.real("epsilon"));
  const Tensor standard = compute(Binary::mul, y, compute(Unary::rsqrt, variance));
  k.set_output(0, compute(Binary::add, compute(Binary::mul, standard, k[1]), k[2]));
}

}  // namespace

const OpDef op::layer_norm{"LayerNorm", {3}, infer_layer_norm, run_layer_norm};

}  // namespace thaw::core
