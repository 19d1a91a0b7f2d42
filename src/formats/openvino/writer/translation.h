#pragma once

#include "formats/export/translation.h"
#include "formats/openvino/writer/body.h"

namespace thaw::core::openvino {

// One node of the plain graph, with its operands as they are in the IR.
struct Step {
  const Ref& operator[](size_t i) const { return operands.at(i); }
  const Type& result(size_t i = 0) const { return node.output(i)->type; }

  Ref emit(Kind kind, const Refs& refs, const Attrs& settings, const Type& type) const {
    return out.add(kind, refs, settings, {type})[0];
  }
  // A layer whose result has the type of the node's.
  Ref finish(Kind kind, const Refs& refs, const Attrs& settings = {}) const {
    return emit(kind, refs, settings, result());
  }
  // An elementwise layer. Its result has the type of the last operand, unless another is given.
  Ref map(Kind kind, const Refs& refs, Attrs settings = {}, std::optional<DType> dtype = {}) const;
  Ref cast(const Ref& x, DType dtype) const;
  // `shape` is open in at most one dimension.
  Ref reshape(const Ref& x, const Shape& shape) const;
  // Tells OpenVINO the sizes that are known, as it chooses kernels by them and may not infer them all.
  Ref assure(const Ref& x, const Shape& shape) const;
  Ref shape_of(const Ref& x) const;
  // An operand of integers in exactly one dimension, and an operand of one element in none.
  Ref vector(size_t i) const;
  Ref scalar(size_t i) const;

  const Node& node;
  const Attrs& attrs;
  const Refs& operands;
  Body& out;
};

using Translation = exporting::Translation<Step, Ref>;
using exporting::one;

std::span<const Translation> arithmetic_translations();
std::span<const Translation> array_translations();
std::span<const Translation> network_translations();

inline Ref ints(const Ints& values) { return Tensor::of_ints(values); }
inline Ref number(double value, DType dtype = DType::int64) { return Tensor::of_number(value, dtype); }
inline Attr word(const char* text) { return std::string(text); }

}  // namespace thaw::core::openvino
