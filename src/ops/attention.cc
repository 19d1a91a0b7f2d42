#include "ops/attention.h"

#include "ops/eager.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

namespace thaw::core {
namespace {

Shape reordered(const Shape& shape, std::span<const int64_t> order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

void infer_attention(Infer& in) {
  const auto operand = [&](int i) {
    const std::span<const int64_t> order = attention_order(in.attrs, i);
    return reordered(in.shape(i, static_cast<int>(order.size())), order);
  };
  const Shape q = operand(0);
  const Shape k = operand(1);
  const Shape v = operand(2);
  Shape scores = broadcast(q.slice(0, -2), k.slice(0, -2)) + Shape{q[-2], k[-2]};
  if (in.count() > 3) scores = broadcast(scores, in.shape(3));
  require(compatible(q[-1], k[-1]) && compatible(scores[-1], v[-2]) && scores.rank() == q.rank(),
          "queries {}, keys {} and values {} do not fit", q, k, v);
  const Shape result = broadcast(scores.slice(0, -2), v.slice(0, -2)) + Shape{scores[-2], v[-1]};
  in.result(in.common_dtype(0, in.count()), reordered(result, attention_order(in.attrs, kAttentionResult)));
}

void run_attention(KernelCall& k) {
  const auto in_order = [&](const Tensor& x, int which) {
    return evaluate(op::transpose, {}, {x, Tensor::of_ints(attention_order(k.attrs, which))}).front();
  };
  const auto product = [](const Tensor& a, const Tensor& b, bool transposes_b) {
    return evaluate(op::matmul, {{"transpose_a", false}, {"transpose_b", transposes_b}}, {a, b}).front();
  };
  Tensor scores =
      compute(Binary::mul, product(in_order(k[0], 0), in_order(k[1], 1), true), k.attrs.real("scale"));
  if (k.attrs.has("fill")) {
    const Tensor fill = Tensor::of_number(k.attrs.real("fill"), DType::float32);
    scores = evaluate(op::select, {}, {compute(Binary::not_equal, k[3], 0), scores, fill}).front();
  } else if (k.count() > 3) {
    scores = compute(Binary::add, scores, k[3]);
  }
  const Tensor weights = evaluate(op::softmax, {{"log", false}}, {scores}).front();
  k.set_output(0, in_order(product(weights, in_order(k[2], 2), false), kAttentionResult));
}

}  // namespace

const OpDef op::attention{"Attention", {3, 4}, infer_attention, run_attention};

std::span<const int64_t> attention_order(const Attrs& attrs, int which) {
  const std::span<const int64_t> orders = attrs.ints("orders");
  const size_t rank = orders.size() / (kAttentionResult + 1);
  return orders.subspan(which * rank, rank);
}

}  // namespace thaw::core
