// What the shape ops know before the run, and when they avoid a copy. Their answers are tested against
// TensorFlow's in tests/python/ops.
#include "ops/shape.h"

#include <gtest/gtest.h>

#include "ops/blocks.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

class KnownDims : public testing::Test {
 protected:
  Val input(const Shape& shape, DType dtype = DType::float32) { return builder.parameter({dtype, shape}); }
  Val number(int value) { return builder.number(value, DType::int32); }
  static std::string dims(Val x) { return to_string(x.shape()); }

  Graph graph;
  Builder builder{graph};
};

TEST_F(KnownDims, PassThroughShapeArithmetic) {
  const Val x = input({kUnknown, 7, kUnknown, 64});
  const Val shape = shape_of(x);
  EXPECT_EQ(dims(reshape(x, stack({dim(x, 0), index_axis(shape, 0, 1), dim(x, 2), number(8), number(8)}))),
            "[?, 7, ?, 8, 8]");
  EXPECT_EQ(dims(reshape(x, concat({builder.ints({-1}), slice_axis(shape, 0, -2)}, 0))), "[?, ?, 64]");
  EXPECT_EQ(dims(zeros(gather(shape, builder.ints({3, 0})), DType::int32)), "[64, ?]");
  EXPECT_EQ(dims(zeros(reverse(shape, {0}), DType::int32)), "[64, ?, 7, ?]");
  EXPECT_EQ(dims(zeros_like(x)), "[?, 7, ?, 64]");
}

TEST_F(KnownDims, IncludeAWildcardBesideTheInputsOwnDimensions) {
  const Val x = input({kUnknown, kUnknown, 8, 64});
  const Val other = input({kUnknown});
  EXPECT_EQ(dims(reshape(x, stack({dim(x, 0), dim(x, 1), number(-1)}))), "[?, ?, 512]");
  EXPECT_EQ(dims(reshape(x, concat({slice_axis(shape_of(x), 0, 0, 2), builder.ints({-1, 2})}, 0))),
            "[?, ?, 256, 2]");
  EXPECT_EQ(dims(reshape(x, stack({dim(x, 0), number(-1)}))), "[?, ?]");
  EXPECT_EQ(dims(reshape(x, stack({dim(x, 0), dim(x, 0), number(-1)}))), "[?, ?, ?]");
  EXPECT_EQ(dims(reshape(x, stack({dim(x, 0), dim(other, 0), number(-1)}))), "[?, ?, ?]");
}

TEST_F(KnownDims, SurvivePartlyKnownOperands) {
  const Val x = input({kUnknown, 6, 4});
  const Val open = input({}, DType::int32);
  const Val counts = stack({number(2), open, number(3)});
  EXPECT_EQ(dims(tile(x, counts)), "[?, ?, 12]");
  EXPECT_EQ(dims(slice(x, stack({open, number(1), open}), builder.ints({2, -1, -1}))), "[2, 5, ?]");
  EXPECT_EQ(dims(strided_slice(x, builder.ints({0, 0, 0}), counts, builder.ints({1, 1, 2}))), "[?, ?, 2]");
  EXPECT_EQ(dims(pad(x, stack({counts, counts}, 1))), "[?, ?, 10]");
  EXPECT_EQ(dims(split(x, 1, 2, stack({open, number(2)}))[0]), "[?, 4, 4]");
  EXPECT_EQ(dims(space_to_batch(input({1, kUnknown, 3}), builder.ints({2}), input({1, 2}, DType::int32))),
            "[2, ?, 3]");
}

TEST_F(KnownDims, ComeFromAnyOperand) {
  const Val unranked = input(Shape::unranked());
  EXPECT_EQ(dims(concat({unranked, input({kUnknown, 2, 3}), input({5, 2, kUnknown})}, -2)), "[5, ?, 3]");
  EXPECT_EQ(dims(transpose(unranked, {1, 0})), "[?, ?]");
  EXPECT_EQ(dims(broadcast_to(input({3, 1}), input({3}, DType::int32))), "[?, 3, ?]");
}

TEST(Slicing, SharesAContiguousPart) {
  const Tensor x = Tensor::zeros(DType::float32, {4, 3, 2});
  const auto part = [&](const Ints& begin, const Ints& size) {
    return evaluate(op::slice, {}, {x, Tensor::of_ints(begin), Tensor::of_ints(size)})[0];
  };
  EXPECT_EQ(part({1, 1, 0}, {1, 2, 2}).data<float>(), x.data<float>() + 8);
  EXPECT_NE(part({1, 1, 0}, {2, 2, 2}).owner(), x.owner());
}

}  // namespace
}  // namespace thaw::core
