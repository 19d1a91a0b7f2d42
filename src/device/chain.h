#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "device/device.h"
#include "device/kernels/chain.h"

namespace thaw::core::device {

// Elementwise steps that become one kernel: (operands..., result[, fault]). The result is the last step's.
struct Chain {
  struct Step {
    enum Kind : uint8_t { operand, number, call };

    Kind kind;
    DType dtype;                 // an operand's or a number's as stored, and else a wide type
    int index = 0;               // of the operand or the number
    std::string function;        // of kernels/chain_functions.h
    std::vector<int> arguments;  // earlier steps
  };

  uint32_t indices() const { return (arguments.count + lanes - 1) / lanes; }

  kernels::chain::Arguments bound_to(std::span<const Buffer> buffers) const {
    if (buffers.size() != operands + 1 + fault.has_value())
      panic("a chain was given {} buffers", buffers.size());
    const auto bytes = [&](size_t i) {
      return kernels::Bytes{static_cast<char*>(buffers[i].address), buffers[i].bytes};
    };
    kernels::chain::Arguments bound = arguments;
    for (size_t i = 0; i < operands; ++i) bound.operands[i].bytes = bytes(i);
    bound.result = bytes(operands);
    if (fault) bound.fault = bytes(operands + 1);
    return bound;
  }

  // The pattern, in which no dimension and no constant's value has a part.
  std::vector<Step> steps;
  std::optional<int> fault;  // the step that sets the flag where it is not zero
  DType result = DType::float32;
  size_t operands = 0;
  uint32_t lanes = 1;
  // The same as C++ for the namespace kernels::chain: `void body(uint32_t index, const Arguments& a)`.
  std::string source;

  kernels::chain::Arguments arguments{};
};

// Of the pattern.
std::string write_source(const Chain& chain);

}  // namespace thaw::core::device
