#include "rewrite/rules.h"

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

Val layer(Val x, int64_t size, int64_t stride, int64_t dilation = 1) {
  const Window window{{stride, stride}, {dilation, dilation}, true, {0, 0}, {0, 0}};
  return conv(x, weights(x.builder(), {size, size, 4, 4}), window) + weights(x.builder(), {4});
}

// The work that is left, each op with the height of its result.
std::string remaining(FunctionRef<Vals(Val)> body, int64_t side = 9) {
  const auto graph = rewritten([&](Builder& b) { return body(float_input(b, {2, side, 8, 4})); });
  const std::vector<Tensor> inputs{Random(2).floats({2, side, 8, 4})};
  const std::vector<Tensor> before = run_plainly(*graph, inputs);
  rewrite(*graph, {{"strides", &op::fused_conv, move_stride_into_producer},
                   {"padding", &op::pool, fold_padding_into_pool}});
  const std::vector<Tensor> after = run_plainly(*graph, inputs);
  for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(agree(after[i], before[i])) << to_string(*graph);
  std::string work;
  for (const Node& node : graph->nodes()) {
    if (!node.is(op::constant)) work += fmt::format("{}:{} ", node.op().name, node.output()->type.shape[1]);
  }
  return work;
}

TEST(Strides, MoveUpThroughAResidualBlock) {
  for (const int64_t side : {9, 10}) {
    const auto block = [&](Val x) {
      const Val y = relu(x + layer(relu(layer(layer(x, 1, 1), side - 7, 1, 2)), 1, 1));
      return Vals{layer(y, 1, 2), layer(y, 1, 2)};
    };
    EXPECT_EQ(
        remaining(block, side),
        fmt::format("FusedConv:{} StridedSlice:5 FusedConv:5 FusedConv:5 FusedConv:5 FusedConv:5 ", side));
  }
}

TEST(Strides, StayWhereOtherPixelsAreRead) {
  const auto with_reader = [](FunctionRef<Val(Val)> other) {
    return remaining([&](Val x) {
      const Val y = layer(x, 3, 1);
      return Vals{layer(y, 1, 2), other(y)};
    });
  };
  EXPECT_EQ(with_reader([](Val y) { return y; }), "FusedConv:9 FusedConv:5 ");
  EXPECT_EQ(with_reader([](Val y) { return layer(y, 3, 2); }), "FusedConv:9 FusedConv:5 FusedConv:5 ");
  EXPECT_EQ(with_reader([](Val y) { return layer(y, 1, 3); }), "FusedConv:9 FusedConv:5 FusedConv:3 ");
}

TEST(Pools, TakePaddingOnlyIfItIsZerosAndTheyHaveNone) {
  const auto pooled = [](double value, bool is_same) {
    return remaining([&](Val x) {
      const Val padded = pad(x, Ints{0, 0, 1, 2, 0, 1, 0, 0}, x.builder().number(value, DType::float32));
      return Vals{average_pool(padded, {3, 3}, {{2, 2}, {1, 1}, is_same, {0, 0}, {0, 0}})};
    });
  };
  EXPECT_EQ(pooled(0, false), "PaddedPool:5 ");
  EXPECT_EQ(pooled(1, false), "Pad:12 Pool:5 ");
  EXPECT_EQ(pooled(0, true), "Pad:12 Pool:6 ");
}

}  // namespace
}  // namespace thaw::core
