#include "base/tensor.h"

#include <cmath>

#include "base/budget.h"
#include "base/convert.h"
#include "base/memory.h"
#include "base/text.h"
#include "support/errors.h"

namespace thaw::core {
namespace {

TEST(Shape, BroadcastKeepsWhatIsKnown) {
  EXPECT_EQ(broadcast({kUnknown, 1, 3}, {5, kUnknown}), (Shape{kUnknown, 5, 3}));
  EXPECT_EQ(broadcast({kUnknown}, {1}), Shape{kUnknown});
  EXPECT_EQ(broadcast({0}, {1}), Shape{0});
  EXPECT_FALSE(broadcast(Shape::unranked(), {2}).has_rank());
  EXPECT_THAT([] { broadcast({2}, {3}); }, fails_with("[2] and [3]"));
}

TEST(Shape, MergeNarrowsAndWidenForgets) {
  EXPECT_EQ(merge({kUnknown, 2}, {3, kUnknown}), (Shape{3, 2}));
  EXPECT_EQ(merge({kUnknown, 2}, Shape::unranked()), (Shape{kUnknown, 2}));
  EXPECT_EQ(widen(Shape{3, 2}, Shape{4, 2}), (Shape{kUnknown, 2}));
  EXPECT_FALSE(widen(Shape{3}, Shape{3, 1}).has_rank());
}

TEST(Shape, RefusesWhatNoMachineHolds) {
  EXPECT_THAT([] { Shape({1LL << 40, 1LL << 40}).size(); }, fails_with("too many elements"));
  EXPECT_THAT([] { Shape::of_rank(kMaxRank + 1); }, fails_with("limit"));
  EXPECT_THAT([] { Tensor::allocate(DType::float32, {1LL << 45}); }, fails_with("this machine has"));
}

TEST(Tensor, OnlyItsSoleOwnerMayOverwriteIt) {
  const Tensor tensor = Tensor::zeros(DType::int32, {2, 3});
  EXPECT_TRUE(tensor.is_unique());
  const Tensor row = tensor.row(1);
  EXPECT_FALSE(tensor.is_unique());
  EXPECT_FALSE(Tensor::view(DType::int32, {3}, row.bytes(), std::make_shared<int>()).is_unique());
}

TEST(Tensor, RetainingCopiesOnlyWhatIsBorrowed) {
  const std::string words[] = {"a", "bc"};
  const Tensor owned = Tensor::view(DType::string, {2}, words).retained();
  EXPECT_NE(owned.data<std::string>(), words);
  EXPECT_EQ(owned.data<std::string>()[1], "bc");
  EXPECT_EQ(owned.retained().bytes(), owned.bytes());
}

TEST(Convert, EveryFloat16SurvivesTheRoundTrip) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    Float16 half;
    half.bits = static_cast<uint16_t>(bits);
    const auto wide = static_cast<float>(half);
    ASSERT_EQ(std::isnan(wide), (bits & 0x7FFF) > 0x7C00);
    ASSERT_TRUE(std::isnan(wide) || Float16(wide).bits == bits) << bits;
  }
}

TEST(Convert, ShortFloatsRoundToEven) {
  EXPECT_EQ(static_cast<float>(Float16(2049)), 2048);
  EXPECT_EQ(static_cast<float>(Float16(2051)), 2052);
  EXPECT_EQ(static_cast<float>(Float16(65519)), 65504);
  EXPECT_TRUE(std::isinf(static_cast<float>(Float16(65520))));
  EXPECT_EQ(static_cast<float>(BFloat16(257)), 256);
  EXPECT_EQ(static_cast<float>(BFloat16(259)), 260);
}

TEST(Convert, FloatsTruncateAndIntegersWrap) {
  const Tensor floats = Tensor::of<float>({4}, {-1.9F, 2.9F, 3e10F, NAN});
  EXPECT_EQ(convert(floats, DType::int32).to_ints(), (Ints{-1, 2, INT32_MIN, INT32_MIN}));
  EXPECT_EQ(Tensor::of_ints(Ints{257, -1}, DType::uint8).to_ints(), (Ints{1, 255}));
}

TEST(BufferPool, RecyclesBlocksThatMayOutliveIt) {
  std::shared_ptr<void> survivor;
  {
    const BufferPool pool;
    const void* first = pool.allocate(1 << 20).get();
    survivor = pool.allocate(1 << 20);
    EXPECT_EQ(survivor.get(), first);
    EXPECT_NE(pool.allocate(1 << 20).get(), first);
  }
  std::fill_n(static_cast<char*>(survivor.get()), 1 << 20, 1);
}

TEST(BufferPool, IdleBlocksMakeWayForAnythingElseInTheirBudget) {
  const auto budget = std::make_shared<MemoryBudget>(3 << 19, "the limit");
  const MemoryBudget::Scope scope(budget);
  const BufferPool first, second;
  EXPECT_TRUE(first.allocate(1 << 20));
  EXPECT_TRUE(second.allocate(1 << 20));
  const std::shared_ptr<void> held = allocate_bytes(1 << 20);
  EXPECT_THROW(first.allocate(1 << 20), Error);
}

TEST(Text, NamesCannotSteerATerminal) { EXPECT_EQ(quote("a\x1b[2J\n\xff"), R"('a\x1b[2J\n\xff')"); }

TEST(Text, SuggestsNearAndContainingNames) {
  const std::vector<std::string> names{"input", "net/head/Logits", "net/conv1/Relu", "output", "loss"};
  EXPECT_THAT(suggest("logits", names), testing::StartsWith("did you mean 'net/head/Logits'"));
  EXPECT_THAT(suggest("ouput", names), testing::StartsWith("did you mean 'output'"));
}

}  // namespace
}  // namespace thaw::core
