#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace thaw::core {

using Ints = std::vector<int64_t>;

constexpr int kMaxRank = 12;
constexpr int64_t kUnknown = -1;  // as a dimension

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }

// Dimensions, any of which may be kUnknown, as may their number. A tensor's own shape is always static.
class Shape {
 public:
  Shape() = default;  // a scalar
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);
  static Shape unranked();
  static Shape of_rank(int64_t rank);  // with every dimension unknown

  bool has_rank() const { return rank_ >= 0; }
  int rank() const { return rank_; }  // -1 when unknown
  bool is_static() const;
  // The number of elements, or kUnknown. Fails on a number that no machine could hold.
  int64_t size() const;

  // A negative axis counts from the end. Every dimension of an unranked shape reads as kUnknown.
  int64_t operator[](int64_t axis) const { return has_rank() ? dims_[normalize_axis(axis)] : kUnknown; }
  void set(int64_t axis, int64_t dim) { dims_[normalize_axis(axis)] = checked_dim(dim); }
  // `axis` counted from the start; fails when it is out of range.
  int normalize_axis(int64_t axis) const {
    if (axis < -rank_ || axis >= rank_) fail_axis(axis);
    return static_cast<int>(axis < 0 ? axis + rank_ : axis);
  }

  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + (has_rank() ? rank_ : 0); }
  std::span<const int64_t> dims() const { return {begin(), end()}; }

  void push_back(int64_t dim);
  // The dimensions from `first` up to `last`; negative positions count from the end.
  Shape slice(int first, int last) const;
  Shape slice(int first) const { return slice(first, rank_); }
  // These dimensions, then those of `other`.
  Shape operator+(const Shape& other) const;
  bool operator==(const Shape& other) const;

 private:
  [[noreturn]] void fail_axis(int64_t axis) const;
  static int64_t checked_dim(int64_t dim);

  std::array<int64_t, kMaxRank> dims_{};
  int rank_ = 0;
};

// "[1, ?, ?, 3]", or "[...]" for an unknown rank.
std::string to_string(const Shape& shape);

// Whether some tensor could have both.
constexpr bool compatible(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }
bool compatible(const Shape& a, const Shape& b);
// All that the two say about one tensor; fails if they disagree.
Shape merge(const Shape& a, const Shape& b);
// What holds for a tensor that has either shape.
Shape widen(const Shape& a, const Shape& b);
// The result of numpy's broadcasting; fails if there is none.
Shape broadcast(const Shape& a, const Shape& b);

// One number for each axis, without an allocation.
using PerAxis = std::array<int64_t, kMaxRank>;

// The distance in elements between neighbours along each axis of a row-major tensor.
inline PerAxis row_major_strides(const Shape& shape) {
  PerAxis strides{};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape.dims()[axis];
  }
  return strides;
}

}  // namespace thaw::core

template <>
struct fmt::formatter<thaw::core::Shape> : thaw::core::FormatsAsString {};
