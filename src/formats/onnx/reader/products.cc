// Matrix products, of floats and of quantised levels.
#include "formats/onnx/reader/operation.h"
#include "formats/onnx/reader/quantization.h"
#include "lower/equations.h"
#include "ops/linalg.h"
#include "ops/matmul.h"

namespace thaw::core::onnx {
namespace {

Val scaled(Val x, double factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::float64) * factor, x.dtype());
}

// Since opset 29 the left operand may have any rank but 0.
Val gemm(const Operation& n) {
  const auto matrix = [](Val x) { return x.shape().rank() == 2 ? x : ensure_shape(x, Shape::of_rank(2)); };
  const Val a = n.opset < 29 ? matrix(n[0]) : n[0];
  const bool is_vector = a.shape().rank() == 1;
  const Val rows = matmul(is_vector ? expand_dims(a, 0) : a, matrix(n[1]), n.flag("transA") && !is_vector,
                          n.flag("transB"));
  const Val product = scaled(is_vector ? squeeze(rows, {0}) : rows, n.real("alpha", 1));
  return n.optional(2) && n.real("beta", 1) != 0 ? product + scaled(n[2], n.real("beta", 1)) : product;
}

// A vector of settings for the left operand has one for each row.
Val per_row(Val setting) {
  if (setting && setting.shape().size() == 1) return as_scalar(setting);
  return setting && setting.shape().rank() == 1 ? expand_dims(setting, 1) : setting;
}

Val multiply_quantized(const Operation& n) {
  const auto scale = [&](size_t i) { return cast(n[i], DType::float32); };
  const Val sums = matmul_with_vectors(centred(n[0], per_row(n[2])), centred(n[3], n[5]));
  return to_levels(cast(sums, DType::float32) * (per_row(scale(1)) * scale(4) / per_row(scale(6))),
                   per_row(n[7]));
}

Val determinant(Val x) {
  const Vals parts = x.builder().add_all(op::log_determinant, {cast(x, DType::float64)});
  return cast(parts[0] * exp(parts[1]), x.dtype());
}

constexpr OpRule kRules[] = {
    {"MatMul", [](Operation& n) { return matmul_with_vectors(n[0], n[1]); }, OpRule::widened},
    {"Gemm", [](Operation& n) { return gemm(n); }, OpRule::widened},
    {"Einsum", [](Operation& n) { return general_einsum(n.attrs.text("equation"), n.rest()); },
     OpRule::widened},
    {"Det", [](Operation& n) { return determinant(n[0]); }},
    {"MatMulInteger",
     [](Operation& n) {
       return matmul_with_vectors(centred(n[0], per_row(n.optional(2))), centred(n[1], n.optional(3)));
     }},
    {"QLinearMatMul", [](Operation& n) { return multiply_quantized(n); }},
    {"QuantizeLinear", [](Operation& n) { return quantize_linear(n); }},
    {"DequantizeLinear", [](Operation& n) { return dequantize_linear(n); }},
    {"DynamicQuantizeLinear", [](Operation& n) { return dynamic_quantize_linear(n); }},
};

}  // namespace

OpRules product_rules() { return kRules; }

}  // namespace thaw::core::onnx
