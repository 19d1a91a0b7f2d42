#include "ops/assertion.h"
#include "ops/blocks.h"
#include "ops/control.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/shape.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

TEST(Simplify, FoldsConstantsAndShapes) {
  const auto graph = rewritten([](Builder& b) {
    const Val x = float_input(b, {kUnknown, 100});
    return Vals{x * (exp(weights(b, {100})) + cast(dim(relu(x), 1), DType::float32))};
  });
  EXPECT_EQ(ops_of(*graph), "Binary");
}

TEST(Simplify, DoesNotFoldASmallConstantIntoAHugeOne) {
  const auto graph =
      rewritten([](Builder& b) { return Vals{broadcast_to(weights(b, {}), b.ints({1100, 1000}))}; });
  EXPECT_EQ(ops_of(*graph), "BroadcastTo");
}

TEST(Simplify, MergesEqualNodesAndKeepsTheirMarks) {
  const auto graph = rewritten([](Builder& b) {
    const Val x = float_input(b, {4});
    const Val first = x + 1;
    const Val second = x + 1;
    first.value()->marks = {"first"};
    second.value()->marks = {"second"};
    exp(x);
    return Vals{first, second, x * 0.0, x * -0.0};
  });
  EXPECT_EQ(ops_of(*graph), "Binary Binary Binary");
  EXPECT_EQ(graph->results()[0]->marks, (Strings{"first", "second"}));
}

TEST(Simplify, KeepsAssertions) {
  const auto graph = rewritten([](Builder& b) {
    const Val x = float_input(b, {});
    assert_that(less(x, 100), "too large");
    return Vals{x};
  });
  EXPECT_EQ(count_ops(*graph, op::assertion), 1);
}

TEST(Simplify, TakesAKnownBranch) {
  for (const int index : {0, 1, -1, 7}) {
    const auto graph = rewritten([&](Builder& b) {
      const Val x = float_input(b, {4});
      return select_case(b.number(index, DType::int32), 3, [&](int i) { return Vals{x * (i + 2)}; });
    });
    EXPECT_EQ(ops_of(*graph), "Binary");
  }
}

TEST(Simplify, DropsUnusedBranchResults) {
  const auto graph = rewritten([](Builder& b) {
    const Val x = float_input(b, {});
    return Vals{if_else(less(x, 0), [&] { return Vals{exp(x), x}; }, [&] { return Vals{x, abs(x)}; })[1]};
  });
  EXPECT_EQ(ops_of(*graph), "Binary If Unary");
}

TEST(Simplify, DropsUnchangedAndUnreadLoopVariables) {
  const auto graph = rewritten([](Builder& b) {
    const Val x = float_input(b, {4});
    // A counter, a factor that never changes, the result, one that only the result reads, and one that
    // nothing does.
    const Vals results = while_loop(
        b, {b.number(0, DType::int32), weights(b, {4}), x, x, x}, [](const Vals& v) { return less(v[0], 3); },
        [](const Vals& v) { return Vals{v[0] + 1, v[1], v[2] * v[1] + v[3], v[3] * 2, exp(v[4]) + v[2]}; });
    return Vals{results[2], results[1]};
  });
  EXPECT_EQ(graph->results()[0]->producer()->outputs().size(), 3);
  EXPECT_EQ(count_ops(*graph, op::unary), 0);
}

TEST(Simplify, CancelsTheTransposesOfAChannelsFirstGraph) {
  const auto graph = rewritten([](Builder& b) {
    const auto layer = [&](Val x, int64_t in) {
      return to_channels_first(conv(to_channels_last(x, 4), weights(b, {2, 2, in, 3}), Window::dense(2)), 4);
    };
    const Val first = layer(float_input(b, {kUnknown, 2, 5, 6}), 2);
    const Val mixed = concat({relu(first * weights(b, {3, 1, 1})), first + abs(first)}, 1);
    return Vals{layer(pad(mixed, {0, 0, 0, 0, 1, 0, 0, 2}), 6)};
  });
  EXPECT_EQ(count_ops(*graph, op::transpose), 2);
  EXPECT_EQ(count_ops(*graph, op::pad), 0);
}

TEST(Simplify, SkipsChainsOfViews) {
  const auto graph = rewritten([](Builder& b) {
    return Vals{relu(reshape(expand_dims(reshape(float_input(b, {2, 6}), {3, 4}), 0), {2, 6}))};
  });
  EXPECT_EQ(ops_of(*graph), "Unary");
}

TEST(Recognise, LeakyReluOnlyWhereMaximumIsOne) {
  for (const double slope : {0.2, 1.5, -0.2}) {
    const auto graph = rewritten([&](Builder& b) {
      const Val x = float_input(b, {20});
      return Vals{maximum(slope * x, x)};
    });
    EXPECT_EQ(ops_of(*graph), slope == 0.2 ? "Unary" : "Binary Binary");
  }
}

TEST(Recognise, OnlyZerosAroundThePictureArePadding) {
  const auto pads_left = [](const Ints& margins, double value, std::string_view mode) {
    return count_ops(*rewritten([&](Builder& b) {
      const Val x = pad(float_input(b, {1, 5, 5, 2}), margins, b.number(value, DType::float32), mode);
      return Vals{conv(x, weights(b, {3, 3, x.shape()[3], 4}), Window::dense(2))};
    }),
                     op::pad);
  };
  EXPECT_EQ(pads_left({0, 0, 1, 2, 4, 0, 0, 0}, 0, "constant"), 0);
  EXPECT_EQ(pads_left({0, 0, 1, 2, 4, 0, 0, 0}, 1, "constant"), 1);
  EXPECT_EQ(pads_left({0, 0, 1, 2, 4, 0, 0, 0}, 0, "reflect"), 1);
  EXPECT_EQ(pads_left({0, 0, 1, 2, 4, 0, 0, 1}, 0, "constant"), 1);
}

TEST(Recognise, DilatedConvolution) {
  const auto graph = rewritten([](Builder& b) {
    const Val block = b.ints({2, 3});
    const Val spread =
        space_to_batch(float_input(b, {2, 7, 8, 3}), block, reshape(b.ints({2, 3, 3, 4}), {2, 2}));
    return Vals{batch_to_space(conv(spread, weights(b, {3, 3, 3, 5}), Window::dense(2)), block,
                               reshape(b.ints({0, 1, 0, 1}), {2, 2}))};
  });
  EXPECT_EQ(ops_of(*graph), "Conv");
}

}  // namespace
}  // namespace thaw::core
