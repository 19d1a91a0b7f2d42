#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "base/tensor.h"

namespace thaw::core {

// Stands for an element that is not known, in a partly known int32 or int64 tensor such as a shape.
constexpr int64_t kUnknownElement = std::numeric_limits<int32_t>::min();
// Tensors up to this size have their elements worked out along with their shapes.
constexpr int64_t kMostTrackedElements = 64;

// All that is known of a value before the run.
struct Type {
  DType dtype = DType::float32;
  Shape shape = Shape::unranked();  // of a list or a resource: that of a scalar
  // The elements, for a constant and for a small tensor that follows from constants and shapes.
  Tensor value;
  bool is_partial = false;  // some of `value` is kUnknownElement
  // What a list or a resource holds, if that is known.
  std::shared_ptr<const Type> element;
  // Of a list's element: the list holds no tensor yet, so whatever is stored next decides the shape.
  bool is_vacant = false;

  static Type of(const Tensor& constant) { return {constant.dtype(), constant.shape(), constant}; }
  // An int32 or int64 tensor, of which the elements other than kUnknownElement are known.
  static Type of_partial(const Tensor& elements);

  const Tensor* known_value() const { return value && !is_partial ? &value : nullptr; }
  // The elements of an integer tensor, with kUnknownElement for the unknown ones; nothing if not even their
  // number is known.
  std::optional<Ints> partial_ints() const;
  Type without_value() const { return {dtype, shape, {}, false, element}; }
};

bool operator==(const Type& a, const Type& b);

// What holds for a value of either type. Fails if the dtypes differ.
Type widen(const Type& a, const Type& b);

// "float32[1, ?, 3]" or "list<int32[2]>".
std::string to_string(const Type& type);

}  // namespace thaw::core

template <>
struct fmt::formatter<thaw::core::Type> : thaw::core::FormatsAsString {};
