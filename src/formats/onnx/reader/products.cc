// Matrix products, of floats and of quantised levels.
#include "formats/onnx/reader/operation.h"
#include "formats/onnx/reader/quantization.h"
#include "lower/contraction.h"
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

// The ellipsis, and then in order the letters that come once.
std::string implied_result(const std::string& terms) {
  std::string result;
  std::ranges::copy_if(terms, std::back_inserter(result),
                       [&](char c) { return c != '.' && c != ',' && std::ranges::count(terms, c) == 1; });
  std::ranges::sort(result);
  return (terms.find('.') == std::string::npos ? "" : "...") + result;
}

// The ellipsis if `term` has one, and its letters that are among `needed`, each once.
std::string kept_labels(std::string_view term, std::string_view needed) {
  std::string kept = term.find('.') == std::string::npos ? "" : "...";
  for (const char c : term) {
    if (c != '.' && c != ',' && needed.find(c) != std::string::npos && kept.find(c) == std::string::npos)
      kept += c;
  }
  return kept;
}

// Multiplies the operands from the left, two at a time.
Val contract_all(const Operation& n) {
  constexpr size_t kLongestEquation = 1000;
  std::string equation = n.attrs.text("equation");
  std::erase(equation, ' ');
  Vals operands = n.rest();
  require(equation.size() <= kLongestEquation &&
              std::ranges::count(equation.substr(0, equation.find('-')), ',') + 1 == std::ssize(operands),
          "{} is not an equation for {} inputs", quote(equation.substr(0, kLongestEquation)),
          operands.size());
  if (equation.find("->") == std::string::npos) equation += "->" + implied_result(equation);
  while (operands.size() > 2) {
    const size_t end = equation.find(',', equation.find(',') + 1);
    const std::string pair = equation.substr(0, end);
    const std::string kept = kept_labels(pair, equation.substr(end));
    operands[1] = einsum(fmt::format("{}->{}", pair, kept), {operands[0], operands[1]});
    operands.erase(operands.begin());
    equation.replace(0, end, kept);
  }
  return einsum(equation, operands);
}

Val determinant(Val x) {
  const Vals parts = x.builder().add_all(op::log_determinant, {cast(x, DType::float64)});
  return cast(parts[0] * exp(parts[1]), x.dtype());
}

constexpr OpRule kRules[] = {
    {"MatMul", [](Operation& n) { return matmul_with_vectors(n[0], n[1]); }, OpRule::widened},
    {"Gemm", [](Operation& n) { return gemm(n); }, OpRule::widened},
    {"Einsum", [](Operation& n) { return contract_all(n); }, OpRule::widened},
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
