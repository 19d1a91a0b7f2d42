#include "ir/print.h"
#include "ir/verify.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "support/errors.h"

namespace thaw::core {
namespace {

class Ir : public testing::Test {
 protected:
  Graph graph_;
  Builder builder_{graph_};
  Val x_ = builder_.parameter({DType::float32, {kUnknown, 4}});
};

TEST_F(Ir, PrintsNodesRegionsSourcesAndMarks) {
  builder_.sources = {"act"};
  const Val y = relu(x_);
  y.value()->marks = {"act:0"};
  builder_.sources = {};
  const Val condition = builder_.parameter({DType::boolean, {}});
  builder_.set_results(if_else(condition, [&] { return Vals{y}; }, [&] { return Vals{y * 2}; }));
  const std::string expected = R"(graph(%0: float32[?, 4], %1: bool[]) {
  %2: float32[?, 4] = Unary(%0) {function = "relu"}  # from 'act'; %2 is 'act:0'
  %3: float32[?, 4] = If(%1)
    region() {
      yield %2
    }
    region() {
      %4: float32[] = Constant() {value = float32[](2)}
      %5: float32[?, 4] = Binary(%2, %4) {function = "mul"}
      yield %5
    }
  yield %3
}
)";
  EXPECT_EQ(to_string(graph_), expected);
  EXPECT_EQ(to_string(*graph_.clone()), expected);
  verify(*graph_.clone());
}

TEST_F(Ir, TracksPartlyKnownShapes) {
  const Val dims = shape_of(x_);
  const Val y = reshape(
      x_, stack({index_axis(dims, 0, 0), builder_.number(1, DType::int32), index_axis(dims, 0, 1) * 1}));
  EXPECT_EQ(y.shape(), (Shape{kUnknown, 1, 4}));
}

TEST_F(Ir, AnInvalidNodeIsNotAdded) {
  const Val other = builder_.parameter({DType::float32, {3}});
  EXPECT_THAT([&] { x_ + other; }, fails_with("[?, 4] and [3]"));
  EXPECT_TRUE(graph_.nodes().empty());
  verify(graph_);
}

TEST_F(Ir, ALoopKeepsOnlyTheDimensionsThatHoldOnEveryStep) {
  const Val row = builder_.parameter({DType::float32, {1, 4}});
  const Vals results = while_loop(
      builder_, {row, row}, [](const Vals& v) { return less(dim(v[0], 0), 5); },
      [&](const Vals& v) { return Vals{concat({v[0], row}, 0), v[1] + 1}; });
  EXPECT_EQ(results[0].shape(), (Shape{kUnknown, 4}));
  EXPECT_EQ(results[1].shape(), (Shape{1, 4}));
}

TEST_F(Ir, TheVerifierFindsAUseBeforeItsDefinition) {
  const Val first = relu(x_);
  builder_.set_results({abs(first)});
  graph_.adopt(*first.value()->producer(), nullptr);
  EXPECT_THAT([&] { verify(graph_); }, fails_with("not defined there"));
  graph_.adopt(*first.value()->producer(), graph_.first());
  verify(graph_);
}

TEST_F(Ir, TheVerifierFindsAWrongType) {
  relu(x_).value()->type.shape = {kUnknown, 5};
  EXPECT_THAT([&] { verify(graph_); }, fails_with("states float32[?, 5]"));
}

TEST(Attrs, NameWhatIsMissingOrMistyped) {
  const Attrs attrs{{"size", 3}, {"axes", Ints{}}};
  EXPECT_EQ(attrs.integer("size"), 3);
  EXPECT_TRUE(attrs.get<Strings>("axes").empty());
  EXPECT_THAT([&] { attrs.text("size"); }, fails_with("'size' has the wrong type"));
  EXPECT_THAT([&] { attrs.flag("keep"); }, fails_with("'keep' is missing"));
}

}  // namespace
}  // namespace thaw::core
