#include "base/shape.h"

#include <algorithm>

namespace thaw::core {
namespace {

// Far above any real tensor, and low enough that byte counts and offsets cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 56;

void check_rank(int64_t rank) {
  if (rank > kMaxRank) refuse("a tensor has {} dimensions, and the limit is {}", rank, kMaxRank);
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) : rank_(static_cast<int>(dims.size())) {
  check_rank(std::ssize(dims));
  std::ranges::transform(dims, dims_.begin(), checked_dim);
}

Shape Shape::unranked() {
  Shape shape;
  shape.rank_ = -1;
  return shape;
}

Shape Shape::of_rank(int64_t rank) {
  if (rank < 0) return unranked();
  check_rank(rank);
  Shape shape;
  shape.dims_.fill(kUnknown);
  shape.rank_ = static_cast<int>(rank);
  return shape;
}

bool Shape::is_static() const { return has_rank() && std::find(begin(), end(), kUnknown) == end(); }

int64_t Shape::size() const {
  if (!has_rank()) return kUnknown;
  int64_t product = 1;  // of the positive dimensions: an empty tensor's strides must not overflow either
  bool is_empty = false;
  bool is_open = false;
  for (const int64_t dim : *this) {
    is_empty |= dim == 0;
    is_open |= dim == kUnknown;
    if (dim > 0 && (__builtin_mul_overflow(product, dim, &product) || product > kMaxElements)) {
      fail("the shape {} has too many elements", *this);
    }
  }
  if (is_empty) return 0;
  return is_open ? kUnknown : product;
}

void Shape::fail_axis(int64_t axis) const { fail("axis {} is out of range for the shape {}", axis, *this); }

int64_t Shape::checked_dim(int64_t dim) {
  require(dim >= kUnknown, "a dimension cannot be {}", dim);
  return dim;
}

void Shape::push_back(int64_t dim) {
  if (!has_rank()) return;
  check_rank(rank_ + 1);
  dims_[rank_++] = checked_dim(dim);
}

Shape Shape::slice(int first, int last) const {
  if (!has_rank()) return *this;
  if (first < 0) first += rank_;
  if (last < 0) last += rank_;
  require(first >= 0 && first <= last && last <= rank_, "the shape {} has too few dimensions", *this);
  return Shape(dims().subspan(first, last - first));
}

Shape Shape::operator+(const Shape& other) const {
  if (!other.has_rank()) return other;
  Shape joined = *this;
  for (const int64_t dim : other) joined.push_back(dim);
  return joined;
}

bool Shape::operator==(const Shape& other) const {
  if (rank_ != other.rank_) return false;
  for (int axis = 0; axis < rank_; ++axis) {
    if (dims_[axis] != other.dims_[axis]) return false;
  }
  return true;
}

std::string to_string(const Shape& shape) {
  if (!shape.has_rank()) return "[...]";
  std::string text;
  for (const int64_t dim : shape) {
    if (!text.empty()) text += ", ";
    text += dim == kUnknown ? "?" : std::to_string(dim);
  }
  return "[" + text + "]";
}

bool compatible(const Shape& a, const Shape& b) {
  return !a.has_rank() || !b.has_rank() ||
         std::ranges::equal(a.dims(), b.dims(), [](int64_t x, int64_t y) { return compatible(x, y); });
}

Shape merge(const Shape& a, const Shape& b) {
  require(compatible(a, b), "the shapes {} and {} should be equal", a, b);
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < a.rank(); ++axis) merged.set(axis, std::max(a[axis], b[axis]));
  return merged;
}

Shape widen(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::unranked();
  Shape widened = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) widened.set(axis, kUnknown);
  }
  return widened;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unranked();
  Shape result = a.rank() > b.rank() ? a : b;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    const int64_t x = a[axis];
    const int64_t y = b[axis];
    require(x == 1 || y == 1 || compatible(x, y), "the shapes {} and {} cannot be broadcast together", a, b);
    if (x == 1 || y == 1) {
      result.set(axis, x == 1 ? y : x);
    } else {
      result.set(axis, std::max(x, y));
    }
  }
  return result;
}

}  // namespace thaw::core
