#include "vision/classes.h"

#include <gmock/gmock.h>

#include <cmath>

namespace thaw::core {
namespace {

using ::testing::ElementsAre;

Tensor scores(const std::vector<float>& values) { return Tensor::of({1, std::ssize(values)}, values); }

Ints best_labels(const Tensor& tensor, float threshold) {
  const Classification classes = classify({{"y", tensor}}, threshold).value();
  Ints labels;
  for (const ScoredClass& scored : classes.best) labels.push_back(scored.label);
  return labels;
}

TEST(Classify, GivesTheBestFiveWithTiesInOrder) {
  EXPECT_THAT(best_labels(scores({-1, 3, 3, 0, 9, -2, 1}), -INFINITY), ElementsAre(4, 1, 2, 6, 3));
  EXPECT_THAT(best_labels(scores({-1, 3, NAN, 9}), 3), ElementsAre(2, 3, 1));
}

TEST(Classify, PrefersProbabilities) {
  const auto classes = classify({{"logits", scores({0, 1.1})}, {"softmax", scores({0.25, 0.75})}}, 0);
  EXPECT_EQ(classes.value().output, "softmax");
  EXPECT_TRUE(classes->are_probabilities);
  EXPECT_FALSE(classify({{"logits", scores({-1, 2})}}, 0).value().are_probabilities);
}

TEST(Classify, ADetectorsScoresAreNotClasses) {
  EXPECT_FALSE(
      classify({{"boxes", Tensor::zeros(DType::float32, {1, 2, 4})}, {"scores", scores({1, 0})}}, 0));
}

}  // namespace
}  // namespace thaw::core
