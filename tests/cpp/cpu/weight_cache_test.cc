#include "cpu/weight_cache.h"

#include <gtest/gtest.h>

namespace thaw::core::cpu {
namespace {

TEST(WeightCache, KeepsWhatIsInUseAndLetsGoOfTheRest) {
  WeightCache cache;
  const Tensor weights = Tensor::zeros(DType::float32, {64, 64});
  const auto scaled_by = [&](float scale) {
    return cache.get(weights, Tensor::scalar(scale), "product", {}, [] { return Packed(); });
  };
  const std::shared_ptr<const Packed> used = scaled_by(1);
  const std::weak_ptr<const Packed> unused = scaled_by(2);
  EXPECT_FALSE(unused.expired());
  EXPECT_NE(scaled_by(3), used);
  EXPECT_TRUE(unused.expired());
  EXPECT_EQ(scaled_by(1), used);
}

}  // namespace
}  // namespace thaw::core::cpu
