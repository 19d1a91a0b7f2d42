#include <gmock/gmock.h>

#include "thaw/thaw.h"

namespace thaw {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Pictures, DetectsInAFileAndInPixels) {
  std::vector<std::string> warnings;
  const Model model = Model::load(
      CHECKOUT "/demo/retinanet.h5",
      {.resize = "none", .labels = CHECKOUT "/demo/classes.csv", .on_warning = [&](std::string_view text) {
         warnings.emplace_back(text);
       }});
  EXPECT_GT(model.detect(CHECKOUT "/demo/shapes.png").size(), 10U);

  constexpr int64_t kSide = 160;
  std::vector<uint8_t> grey(kSide * kSide, 40);
  for (int64_t y = 50; y < 110; ++y) std::fill_n(grey.begin() + y * kSide + 30, 60, 220);
  const std::vector<Detection> found = model.detect(Tensor::view(grey.data(), {kSide, kSide}));
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].name, "square");
  EXPECT_THAT(found[0].box, testing::Pointwise(testing::FloatNear(5), {30, 50, 90, 110}));

  const std::vector<float> raw(grey.begin(), grey.begin() + kSide * 120);
  model.run({{"picture", Tensor::view(raw.data(), {1, 80, 80, 3})}});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("default anchors"), HasSubstr("the recipe is caffe")));
}

TEST(Pictures, Classifies) {
  const Model model = Model::load(CHECKOUT "/tests/data/shapes.pb",
                                  {.preprocess = "tf", .labels = CHECKOUT "/tests/data/labels.txt"});
  const std::vector<ScoredClass> best = model.classify(CHECKOUT "/tests/data/star.png", 2);
  ASSERT_EQ(best.size(), 2U);
  EXPECT_EQ(best[0].name, "star");
  EXPECT_THROW(model.detect(CHECKOUT "/tests/data/star.png"), Error);
}

TEST(Pictures, CalibrateInt8) {
  const std::string star = CHECKOUT "/tests/data/star.png";
  const Model exact = Model::load(CHECKOUT "/tests/data/shapes.pb", {.preprocess = "tf"});
  const Model narrow =
      Model::load(CHECKOUT "/tests/data/shapes.pb",
                  {.precision = "int8", .calibrate = star, .max_error = 0.05, .preprocess = "tf"});
  EXPECT_FALSE(exact.measured_error());
  EXPECT_THAT(narrow.measured_error(), testing::Optional(testing::AllOf(testing::Gt(0), testing::Le(0.05))));
  EXPECT_EQ(narrow.classify(star)[0].label, exact.classify(star)[0].label);
}

}  // namespace
}  // namespace thaw
