#pragma once

#include <optional>

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (float32 x) {a FusedActivation} -> that function of each element. Backends form it at load, from functions
// that the portable graph spells out.
extern const OpDef activation;
}  // namespace op

// A function of one float32 that backends apply as part of other work. As attributes: "activation", "a", "b".
struct FusedActivation {
  enum Kind : uint8_t {
    none,
    clamp,       // between `a` and `b`
    leaky_relu,  // with the slope `a`
    sigmoid,
    tanh,
    swish,
    hard_swish,
    gelu,
    gelu_tanh,  // its approximation by tanh
    elu,
    selu,
    softplus,
    exp,
    log,
    erf,
    sqrt,
    rsqrt,
    square,
    neg,
    abs,
  };
  Kind kind = none;
  double a = 0;
  double b = 0;

  // `none` if there are no such attributes.
  static FusedActivation of(const Attrs& attrs);
  void write_to(Attrs& attrs) const;
  // By the reference kernels.
  Tensor operator()(const Tensor& x) const;
};

// What an Activation or a float32 Unary node computes, if that is one of these.
std::optional<FusedActivation> activation_of(const Node& node);

Val activate(Val x, const FusedActivation& activation);

}  // namespace thaw::core
