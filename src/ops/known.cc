#include "ops/known.h"

namespace thaw::core {

int64_t add_dims(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a dimension of {} + {} is too large", a, b);
  return sum;
}

int64_t multiply_dims(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a dimension of {} * {} is too large", a, b);
  return product;
}

int64_t divide_dim(int64_t dim, int64_t divisor, std::string_view what) {
  if (dim == kUnknown || divisor == kUnknown) return kUnknown;
  require(divisor > 0 && dim % divisor == 0, "{} is {}, which is not a multiple of {}", what, dim, divisor);
  return dim / divisor;
}

Shape with_new_axis(const Shape& shape, int64_t axis, int64_t dim) {
  if (!shape.has_rank()) return shape;
  const int rank = shape.rank() + 1;
  require(axis >= -rank && axis < rank, "a new axis cannot go at {} in the shape {}", axis, shape);
  const int place = static_cast<int>(axis < 0 ? axis + rank : axis);
  return shape.slice(0, place) + Shape{dim} + shape.slice(place);
}

void require_integers(const Infer& in, int operand) {
  require(is_integer(in.dtype(operand)), "input {} should hold integers, not {}", operand, in.dtype(operand));
}

int64_t scalar_count(Infer& in, int operand, std::string_view what) {
  require(in.shape(operand).rank() <= 0, "{} should be a scalar, and has the shape {}", what,
          in.shape(operand));
  return KnownInts(in, operand).count_at(0, what);
}

DType position_type(const Attrs& attrs, int64_t length) {
  const DType dtype = attrs.dtype("dtype");
  require(is_signed_integer(dtype) && length >> (8 * element_size(dtype) - 1) <= 0,
          "{} cannot hold the positions in an axis of size {}", dtype, length);
  return dtype;
}

KnownInts::KnownInts(Infer& in, int operand) : is_whole_(in.value(operand) != nullptr) {
  require_integers(in, operand);
  values_ = in.partial_ints(operand);
}

int64_t KnownInts::count_at(int64_t i, std::string_view what) const {
  const std::optional<int64_t> count = (*this)[i];
  require(count.value_or(0) >= 0, "{} cannot be {}", what, count.value_or(0));
  return count.value_or(kUnknown);
}

Shape shape_with_entry_per_axis(const Infer& in, int per_axis, std::string_view what) {
  const Shape& x = in.shape(0);
  const int64_t entries = in.shape(per_axis)[0];
  require(compatible(x.rank(), entries), "{} has {} entries, and the shape {} needs one for each axis", what,
          entries, x);
  return x.has_rank() ? x : Shape::of_rank(entries);
}

}  // namespace thaw::core
