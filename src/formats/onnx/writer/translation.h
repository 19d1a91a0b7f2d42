#pragma once

#include "formats/export/translation.h"
#include "formats/onnx/writer/emitter.h"

namespace thaw::core::onnx {

// One node of the plain graph, with its operands as they are in the ONNX graph.
struct Step {
  const Ref& operator[](size_t i) const { return operands.at(i); }
  const Shape& shape(size_t i) const { return node.input(i)->type.shape; }
  const Type& result(size_t i = 0) const { return node.output(i)->type; }
  Ref emit(std::string_view op, Refs refs, const Attrs& settings = {},
           std::optional<DType> dtype = {}) const {
    return out.emit(op, std::move(refs), settings, dtype);
  }
  // An operand in exactly one dimension, or in none.
  Ref vector(size_t i, DType dtype = DType::int64) const;
  Ref scalar(size_t i) const;

  const Node& node;
  const Attrs& attrs;
  const Refs& operands;
  Emitter& out;
};

using Translation = exporting::Translation<Step, Ref>;
using exporting::one;

std::span<const Translation> arithmetic_translations();
std::span<const Translation> array_translations();
std::span<const Translation> network_translations();

inline Ref ints(const Ints& values) { return Tensor::of_ints(values); }
inline Ref number(double value, DType dtype) { return Tensor::of_number(value, dtype); }
Ref unsqueeze(Emitter& out, const Ref& x, const Ref& axes);

}  // namespace thaw::core::onnx
