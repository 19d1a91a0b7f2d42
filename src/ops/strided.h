// What the kernels that only move elements are made of.
#pragma once

#include <array>
#include <cstring>

#include "base/tensor.h"

namespace thaw::core {

// The strides of `shape` as seen from a result of `rank` axes that it is broadcast to: 0 where it repeats.
PerAxis broadcast_strides(const Shape& shape, int rank);

// The coordinates of an element of a row-major tensor that is not empty.
class Coordinates {
 public:
  explicit Coordinates(const Shape& shape, int64_t position = 0) : shape_(shape) {
    for (int axis = shape.rank() - 1; axis >= 0 && position > 0; --axis) {
      at_[axis] = position % shape.dims()[axis];
      position /= shape.dims()[axis];
    }
  }

  int64_t operator[](int axis) const { return at_[axis]; }
  // Moves to the next element; after the last it is back at the first, and says false.
  bool advance() {
    for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
      if (++at_[axis] < shape_.dims()[axis]) return true;
      at_[axis] = 0;
    }
    return false;
  }

 private:
  Shape shape_;
  PerAxis at_{};
};

// A nest of loops that copies elements from one tensor to another of its type. Offsets and strides count
// elements, and are not checked. A stride may be negative, and 0 in the source; what is read and what is
// written must not overlap.
class StridedCopy {
 public:
  struct Loop {
    int64_t count;
    int64_t from_stride;
    int64_t to_stride;
  };
  static constexpr int kMaxLoops = 2 * kMaxRank;

  explicit StridedCopy(int64_t from_offset = 0, int64_t to_offset = 0)
      : from_offset(from_offset), to_offset(to_offset) {}

  // Adds a loop inside the others. It is merged with the last one when it continues it.
  StridedCopy& loop(int64_t count, int64_t from_stride, int64_t to_stride);
  // The copy that brings the elements back.
  StridedCopy inverse() const;
  // Whether it copies one run of neighbours in their order.
  bool is_contiguous() const;
  // Uses threads when there is much to copy.
  void run(const Tensor& from, Tensor& to) const;

  int64_t from_offset;
  int64_t to_offset;

 private:
  std::array<Loop, kMaxLoops> loops_;
  int depth_ = 0;
  bool is_empty_ = false;
};

class KernelCall;

// Makes output `i` by a copy from input 0 that fills it in order. A contiguous run is shared, not copied.
void emit_copy(KernelCall& k, int i, const StridedCopy& copy);

// Sets every element to the only one of `value`.
void fill_elements(Tensor& tensor, const Tensor& value);
void fill_with_zeros(Tensor& tensor);

// Calls `work(copy)`, where `copy(from_offset, to_offset)` copies `count` neighbouring elements: in one move
// if they fill a register. Take `copy` by value, so that a loop need not reload it after each store.
template <typename Work>
void with_run_copier(const Tensor& from, Tensor& to, int64_t count, const Work& work) {
  if (!is_plain(from.dtype())) {
    return work([source = from.data<std::string>(), target = to.data<std::string>(), count](
                    int64_t i, int64_t j) { std::copy_n(source + i, count, target + j); });
  }
  const auto width = static_cast<int64_t>(element_size(from.dtype()));
  const auto with_length = [&](auto bytes) {
    work([source = from.bytes(), target = to.bytes(), width, bytes](int64_t i, int64_t j) {
      std::memcpy(target + j * width, source + i * width, bytes);
    });
  };
  switch (count * width) {
    case 1:
      return with_length(std::integral_constant<size_t, 1>{});
    case 2:
      return with_length(std::integral_constant<size_t, 2>{});
    case 4:
      return with_length(std::integral_constant<size_t, 4>{});
    case 8:
      return with_length(std::integral_constant<size_t, 8>{});
    case 12:  // a pixel
      return with_length(std::integral_constant<size_t, 12>{});
    case 16:
      return with_length(std::integral_constant<size_t, 16>{});
    default:
      return with_length(static_cast<size_t>(count * width));
  }
}

}  // namespace thaw::core
