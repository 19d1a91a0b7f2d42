#include "ops/strided.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/thread_pool.h"

namespace thaw::core {
namespace {

// Where the elements of a copy lie in the source or the target.
struct Placement {
  int64_t offset = 0;
  int64_t size = 1;
  PerAxis strides{};
};

// The axes in any order, of which some have gaps, run backwards or, if `may_repeat`, stay in place.
Placement place_at_random(const Shape& shape, bool may_repeat, std::mt19937& random) {
  std::vector<int> order(shape.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  Placement placement;
  for (const int axis : order) {
    const auto kind = random() % 8;
    if (kind == 0 && may_repeat) continue;
    placement.strides[axis] = kind == 1 ? -placement.size : placement.size;
    if (kind == 1) placement.offset += (shape[axis] - 1) * placement.size;
    placement.size *= shape[axis] + (kind == 2 ? 1 : 0);
  }
  return placement;
}

Shape random_shape(std::mt19937& random) {
  constexpr int64_t kDims[] = {1, 2, 3, 4, 5, 8, 33, 70, 300, 5000};
  Shape shape;
  for (auto tries = random() % 7; tries > 0; --tries) {
    const int64_t dim = kDims[random() % std::size(kDims)];
    if (shape.size() * dim <= 20000) shape.push_back(dim);
  }
  return shape;
}

Tensor counting(int64_t size, DType dtype) {
  Ints numbers(size);
  std::iota(numbers.begin(), numbers.end(), 1);
  return Tensor::of_ints(numbers, dtype);
}

TEST(StridedCopy, EqualsPlainLoops) {
  constexpr DType kDTypes[] = {DType::uint8, DType::int16, DType::int32, DType::float32, DType::complex128};
  ThreadPool pool(3);
  const ThreadPool::Scope scope(&pool);
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const Shape shape = random_shape(random);
    const DType dtype = kDTypes[round % std::size(kDTypes)];
    const Placement source = place_at_random(shape, true, random);
    const Placement target = place_at_random(shape, false, random);
    const Tensor from = counting(source.size, dtype);

    Tensor expected = Tensor::zeros(dtype, {target.size});
    Coordinates at(shape);
    do {
      int64_t i = source.offset, j = target.offset;
      for (int axis = 0; axis < shape.rank(); ++axis) {
        i += at[axis] * source.strides[axis];
        j += at[axis] * target.strides[axis];
      }
      copy_elements(from, i, expected, j, 1);
    } while (at.advance());

    StridedCopy copy(source.offset, target.offset);
    for (int axis = 0; axis < shape.rank(); ++axis)
      copy.loop(shape[axis], source.strides[axis], target.strides[axis]);
    Tensor actual = Tensor::zeros(dtype, {target.size});
    copy.run(from, actual);
    ASSERT_TRUE(identical(actual, expected)) << "round " << round << ", " << to_string(shape);
  }
}

TEST(StridedCopy, MergesLoopsThatContinueEachOther) {
  EXPECT_TRUE(StridedCopy().loop(2, 12, 12).loop(1, 99, 0).loop(3, 4, 4).loop(4, 1, 1).is_contiguous());
  EXPECT_FALSE(StridedCopy().loop(3, 5, 4).loop(4, 1, 1).is_contiguous());
}

}  // namespace
}  // namespace thaw::core
