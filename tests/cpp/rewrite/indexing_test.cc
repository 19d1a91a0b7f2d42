#include "ops/gather.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

std::string simplified(FunctionRef<Val(Val)> body) {
  return ops_of(*rewritten([&](Builder& b) { return Vals{body(float_input(b, {3, 4, 2}))}; }));
}

std::string through_list(int length, const Ints& indices) {
  return simplified([&](Val x) {
    Builder& b = x.builder();
    const Val open = element_shape(b, Shape::unranked());
    const Val list = list_new(x.dtype(), b.number(length, DType::int32), open);
    return list_stack(list_scatter(list, x, indices.empty() ? Val() : b.ints(indices), true), x.dtype(),
                      open);
  });
}

TEST(Indexing, SkipsAListThatHoldsJustTheRows) {
  EXPECT_EQ(through_list(0, {}), "");
  EXPECT_EQ(through_list(3, {0, 1, 2}), "");
  for (const std::string& kept :
       {through_list(4, {}), through_list(4, {0, 1, 2}), through_list(3, {0, 2, 1})})
    EXPECT_EQ(kept, "ListNew ListScatter ListGather");
}

TEST(Indexing, DropsOnlyASliceOfEverything) {
  const auto sliced = [](const Ints& begin, const Ints& size) {
    return simplified([&](Val x) { return slice(x, x.builder().ints(begin), x.builder().ints(size)); });
  };
  EXPECT_EQ(sliced({0, 0, 0}, {3, -1, 2}), "");
  EXPECT_EQ(sliced({0, 1, 0}, {3, -1, 2}), "Slice");
  EXPECT_EQ(sliced({0, 0, 0}, {2, -1, 2}), "Slice");
}

TEST(Indexing, ATransposeThatMovesNothingIsAView) {
  const auto transposed = [](const Ints& order) {
    return simplified([&](Val x) { return transpose(expand_dims(x, 0), order); });
  };
  EXPECT_EQ(transposed({1, 2, 0, 3}), "ExpandDims Reshape");
  EXPECT_EQ(transposed({2, 0, 1, 3}), "ExpandDims Transpose");
}

TEST(Indexing, GathersIndicesRatherThanTheirSlices) {
  const auto large_gathers = [](const Ints& second) {
    int count = 0;
    rewritten([&](Builder& b) {
      const Val picked = gather_nd(float_input(b, {3, 4, 2}), reshape(b.ints({2, 0, 1, 1, 2, 0}), {2, 3, 1}));
      return Vals{gather_nd(picked, b.ints(second))};
    })->walk([&](const Node& node) {
      count += node.is(op::gather_nd) && is_float(node.output()->type.dtype);
    });
    return count;
  };
  EXPECT_EQ(large_gathers({1}), 1);
  EXPECT_EQ(large_gathers({1, 2}), 1);
  EXPECT_EQ(large_gathers({1, 2, 3}), 2);
}

}  // namespace
}  // namespace thaw::core
