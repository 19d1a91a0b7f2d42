// Finds the activations of the form x * gate(x): swish, hard swish and GELU. Libraries spell them in many
// orders, so the factors and terms are collected first, and only their coefficients are compared.
#include <array>
#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "rewrite/match.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

constexpr int kMostDepth = 5;

// Of degree 3 at most; the constant term first.
using Polynomial = std::array<double, 4>;

std::optional<Polynomial> product_of(const Polynomial& a, const Polynomial& b) {
  Polynomial product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Polynomial> combine(Binary function, Polynomial a, const Polynomial& b) {
  if (function == Binary::mul) return product_of(a, b);
  if (function == Binary::div && b == Polynomial{b[0]}) return product_of(a, {1 / b[0]});
  if (function == Binary::pow && b == Polynomial{3} && a == Polynomial{0, 1}) return Polynomial{0, 0, 0, 1};
  if (function != Binary::add) return std::nullopt;
  for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

std::optional<Polynomial> as_polynomial(const Value* value, const Value* variable, int depth = 0) {
  if (value == variable) return Polynomial{0, 1};
  if (const std::optional<double> number = known_scalar(value)) return Polynomial{*number};
  const Node* node = value->producer();
  if (!node || depth > kMostDepth || !(node->is(op::unary) || node->is(op::binary))) return std::nullopt;
  const std::optional<Polynomial> a = as_polynomial(node->input(0), variable, depth + 1);
  if (!a) return std::nullopt;
  if (is_unary(node, Unary::neg)) return product_of(*a, {-1});
  if (is_unary(node, Unary::square)) return product_of(*a, *a);
  const auto b = node->is(op::binary) ? as_polynomial(node->input(1), variable, depth + 1) : std::nullopt;
  return b ? combine(binary_function(node->attrs()), *a, *b) : std::nullopt;
}

// Up to the rounding of float32 constants.
bool is_close(const std::optional<Polynomial>& found, const Polynomial& wanted) {
  return found && std::ranges::equal(*found, wanted, [](double a, double b) {
           return std::abs(a - b) <= 4e-7 * std::abs(b);
         });
}

// x * outer(function(inner(x)))
struct Gated {
  FusedActivation::Kind kind;
  Polynomial outer;
  Unary function;
  Polynomial inner;
};

constexpr double kRoot = 1 / std::numbers::sqrt2;
constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr std::array<Gated, 5> kForms{{
    {FusedActivation::swish, {0, 1}, Unary::sigmoid, {0, 1}},
    {FusedActivation::hard_swish, {0, 1. / 6}, Unary::relu6, {3, 1}},
    {FusedActivation::gelu, {0.5, 0.5}, Unary::erf, {0, kRoot}},
    {FusedActivation::gelu, {0, 0.5}, Unary::erfc, {0, -kRoot}},
    {FusedActivation::gelu_tanh, {0.5, 0.5}, Unary::tanh, {0, kSlope, 0, 0.044715 * kSlope}},
}};

struct Factors {
  double number = 1;
  std::vector<Value*> values;

  // A value that others read too, as `x` always is, stays whole.
  bool collect(const Node& node, int depth) {
    const std::optional<double> divisor =
        is_binary(&node, Binary::div) ? known_scalar(node.input(1)) : std::nullopt;
    if (depth > kMostDepth || !(divisor || is_binary(&node, Binary::mul))) return false;
    number /= divisor.value_or(1);
    for (Value* input : std::span(node.inputs()).first(divisor ? 1 : 2)) {
      if (const std::optional<double> factor = known_scalar(input)) {
        number *= *factor;
      } else if (const Node* inner = private_producer(input, node); !inner || !collect(*inner, depth + 1)) {
        values.push_back(input);
      }
    }
    return true;
  }
};

// The Unary node that `value` is, or is a constant away from.
const Node* function_under(const Value* value) {
  const Node* sum = value->produced_by(op::binary);
  return (sum ? sum->input(known_scalar(sum->input(0)) ? 1 : 0) : value)->produced_by(op::unary);
}

Replacement recognise_gated_activation(Node& node, Builder& builder) {
  Factors factors;
  if (node.output()->type.dtype != DType::float32 || !factors.collect(node, 0) || factors.values.size() != 2)
    return {};
  for (const int side : {0, 1}) {
    Value* x = factors.values[side];
    const Value* gate = factors.values[1 - side];
    const Node* function = function_under(gate);
    const auto outer = function ? as_polynomial(gate, function->output()) : std::nullopt;
    if (!outer || &function->graph() != &node.graph()) continue;
    for (const Gated& form : kForms) {
      if (is_unary(function, form.function) && is_close(product_of(*outer, {factors.number}), form.outer) &&
          is_close(as_polynomial(function->input(0), x), form.inner)) {
        return activate(Val(builder, x), {form.kind});
      }
    }
  }
  return {};
}

}  // namespace

Rules activation_rules() { return {{"recognise_gated_activation", &op::binary, recognise_gated_activation}}; }

}  // namespace thaw::core
