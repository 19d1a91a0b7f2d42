// For `infer`: arithmetic on dimensions and integer operands, of which any part may be unknown.
#pragma once

#include <optional>

#include "ir/op.h"

namespace thaw::core {

// These give kUnknown where they must, and fail on overflow.
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);
// Fails unless `divisor` divides `dim`, naming `what` that is.
int64_t divide_dim(int64_t dim, int64_t divisor, std::string_view what);

// The product of the dimensions from `first` up to `last` of a tensor.
inline int64_t size_between(const Shape& shape, int first, int last) {
  int64_t size = 1;
  for (int axis = first; axis < last; ++axis) size *= shape.dims()[axis];
  return size;
}

// `shape` with one more dimension, at that axis of the result.
Shape with_new_axis(const Shape& shape, int64_t axis, int64_t dim);

void require_integers(const Infer& in, int operand);
// A scalar operand that cannot be negative, or kUnknown; the error calls it `what`.
int64_t scalar_count(Infer& in, int operand, std::string_view what);
// The attribute "dtype": an integer type that holds every position up to `length`.
DType position_type(const Attrs& attrs, int64_t length);

// The elements of an integer operand.
class KnownInts {
 public:
  KnownInts(Infer& in, int operand);
  explicit KnownInts(const Tensor& tensor) : values_(tensor.to_ints()), is_whole_(true) {}

  int64_t size() const { return values_ ? std::ssize(*values_) : kUnknown; }
  bool is_whole() const { return is_whole_; }
  std::optional<int64_t> operator[](int64_t i) const {
    if (i >= size() || (!is_whole_ && (*values_)[i] == kUnknownElement)) return std::nullopt;
    return (*values_)[i];
  }
  // An element that cannot be negative, or kUnknown; the error calls it `what`.
  int64_t count_at(int64_t i, std::string_view what) const;

 private:
  std::optional<Ints> values_;
  bool is_whole_;
};

// The shape of operand 0, to which the operand `per_axis` has one entry for each axis; so either gives the
// rank.
Shape shape_with_entry_per_axis(const Infer& in, int per_axis, std::string_view what);

}  // namespace thaw::core
