#include "ops/activation.h"

#include <array>
#include <limits>
#include <numbers>

#include "base/text.h"
#include "ops/eager.h"

namespace thaw::core {
namespace {

struct Named {
  std::string_view name;
  std::optional<Unary> function;  // that computes the same
};

// By FusedActivation::Kind.
constexpr std::array<Named, FusedActivation::abs + 1> kActivations{{
    {"none"},
    {"clamp"},
    {"leaky_relu", Unary::leaky_relu},
    {"sigmoid", Unary::sigmoid},
    {"tanh", Unary::tanh},
    {"swish"},
    {"hard_swish"},
    {"gelu"},
    {"gelu_tanh"},
    {"elu", Unary::elu},
    {"selu", Unary::selu},
    {"softplus", Unary::softplus},
    {"exp", Unary::exp},
    {"log", Unary::log},
    {"erf", Unary::erf},
    {"sqrt", Unary::sqrt},
    {"rsqrt", Unary::rsqrt},
    {"square", Unary::square},
    {"neg", Unary::neg},
    {"abs", Unary::abs},
}};

Tensor times(const Tensor& x, double factor) { return compute(Binary::mul, x, factor); }
Tensor plus(const Tensor& x, double term) { return compute(Binary::add, x, term); }

// What the activations of the form x * gate(x) multiply by.
Tensor gate(FusedActivation::Kind kind, const Tensor& x) {
  using std::numbers::sqrt2;
  if (kind == FusedActivation::swish) return compute(Unary::sigmoid, x);
  if (kind == FusedActivation::hard_swish) return compute(Binary::div, compute(Unary::relu6, plus(x, 3)), 6);
  if (kind == FusedActivation::gelu) return times(compute(Unary::erfc, times(x, -1 / sqrt2)), 0.5);
  const Tensor cubic = compute(Binary::mul, x, plus(times(compute(Unary::square, x), 0.044715), 1));
  return compute(Unary::sigmoid, times(cubic, 2 * sqrt2 * std::numbers::inv_sqrtpi));
}

void infer_activation(Infer& in) {
  if (in.dtype(0) != DType::float32) refuse_dtype(in.dtype(0));
  in.result(DType::float32, in.shape(0));
}

}  // namespace

const OpDef op::activation{
    .name = "Activation",
    .operands = {1},
    .infer = infer_activation,
    .reference = [](KernelCall& k) { k.set_output(0, FusedActivation::of(k.attrs)(k[0])); },
};

FusedActivation FusedActivation::of(const Attrs& attrs) {
  if (!attrs.has("activation")) return {};
  const auto* found = std::ranges::find(kActivations, attrs.text("activation"), &Named::name);
  if (found == kActivations.end()) refuse("the activation {} is unknown", quote(attrs.text("activation")));
  return {static_cast<Kind>(found - kActivations.begin()), attrs.real("a"), attrs.real("b")};
}

void FusedActivation::write_to(Attrs& attrs) const {
  attrs.set("activation", std::string(kActivations[kind].name));
  attrs.set("a", a);
  attrs.set("b", b);
}

Tensor FusedActivation::operator()(const Tensor& x) const {
  if (const std::optional<Unary> function = kActivations[kind].function) return compute(*function, x, a);
  if (kind == clamp) return compute(Binary::minimum, compute(Binary::maximum, x, a), b);
  return kind == none ? x : compute(Binary::mul, x, gate(kind, x));
}

std::optional<FusedActivation> activation_of(const Node& node) {
  if (node.is(op::activation)) return FusedActivation::of(node.attrs());
  if (!node.is(op::unary) || node.input(0)->type.dtype != DType::float32) return std::nullopt;
  const Unary function = unary_function(node.attrs());
  if (function == Unary::relu) return {{FusedActivation::clamp, 0, std::numeric_limits<double>::infinity()}};
  if (function == Unary::relu6) return {{FusedActivation::clamp, 0, 6}};
  const auto* found = std::ranges::find(kActivations, std::optional(function), &Named::function);
  if (found == kActivations.end()) return std::nullopt;
  return {{static_cast<FusedActivation::Kind>(found - kActivations.begin()),
           function == Unary::leaky_relu ? node.attrs().real("alpha") : 0}};
}

Val activate(Val x, const FusedActivation& activation) {
  Attrs attrs;
  activation.write_to(attrs);
  return build(op::activation, {x}, std::move(attrs));
}

}  // namespace thaw::core
