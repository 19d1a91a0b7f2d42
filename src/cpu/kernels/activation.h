#pragma once

#include <cstdint>

namespace thaw::core::cpu {

// A function of one float.
struct Activation {
  enum Kind : uint8_t {
    identity,
    clamp,       // between `a` and `b`; NaN stays NaN
    leaky_relu,  // with the slope `a`
    sigmoid,
    tanh,
    swish,
    hard_swish,
    gelu,
    gelu_tanh,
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

  Kind kind = identity;
  float a = 0;
  float b = 0;
};

// What follows a sum of products while it is still in registers: activation(sum + bias + residual).
struct Epilogue {
  const float* bias = nullptr;      // one for each output channel
  const float* residual = nullptr;  // laid out like the output
  Activation activation;
};

}  // namespace thaw::core::cpu
