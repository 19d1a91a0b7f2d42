#include "vision/prepare.h"

#include <gmock/gmock.h>

namespace thaw::core {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

Tensor grey_row(const std::vector<uint8_t>& samples) {
  std::vector<uint8_t> rgb;
  for (const uint8_t sample : samples) rgb.insert(rgb.end(), 3, sample);
  return Tensor::of<uint8_t>({1, std::ssize(samples), 3}, rgb);
}

std::vector<float> prepared(const PictureOptions& options, const Shape& shape, const Tensor& picture) {
  const Tensor input = PicturePreparer(options, DType::float32, shape).prepare(picture);
  EXPECT_TRUE(compatible(input.shape(), shape));
  return {input.data<float>(), input.data<float>() + input.size()};
}

TEST(Prepare, FollowsEachRecipe) {
  const Tensor pixel = Tensor::of<uint8_t>({1, 1, 3}, {255, 51, 0});
  for (const auto& [recipe, wanted] : std::vector<std::pair<RecipeOptions, std::vector<float>>>{
           {{"raw"}, {255, 51, 0}},
           {{"unit"}, {1, 0.2, 0}},
           {{"tf"}, {1, -0.6, -1}},
           {{"caffe"}, {-103.939, -65.779, 131.32}},
           {{"torch"}, {2.248908, -1.142857, -1.804444}},
           {{"unit", "bgr", {0.5}, {0.5}}, {-1, -0.6, 1}},
           {{"", "", {1, 2, 3}}, {254, 49, -3}},
       }) {
    EXPECT_THAT(prepared({recipe}, {1, 1, 1, 3}, pixel), Pointwise(FloatNear(1e-5), wanted));
  }
}

TEST(Prepare, FindsTheLayout) {
  const Tensor picture = Tensor::of<uint8_t>({1, 2, 3}, {255, 0, 0, 0, 255, 9});
  const PictureOptions raw{{"raw"}};
  EXPECT_THAT(prepared(raw, Shape::of_rank(4), picture), ElementsAre(255, 0, 0, 0, 255, 9));
  EXPECT_THAT(prepared(raw, {-1, -1, 3}, picture), ElementsAre(255, 0, 0, 0, 255, 9));
  EXPECT_THAT(prepared(raw, {-1, 3, -1, -1}, picture), ElementsAre(255, 0, 0, 255, 0, 9));
  EXPECT_THAT(prepared(raw, {3, 1, 2}, picture), ElementsAre(255, 0, 0, 255, 0, 9));
  EXPECT_THAT(prepared(raw, {-1, 1, 2}, picture), ElementsAre(76, 151));
}

TEST(Prepare, ResizesWithCentresAtHalves) {
  const Tensor picture = grey_row({0, 40, 80, 120});
  EXPECT_THAT(prepared({{"raw"}}, {1, 1, 2, 1}, picture), ElementsAre(20, 100));
  EXPECT_THAT(prepared({{"raw"}}, {1, 1, 8, 1}, picture), ElementsAre(0, 10, 30, 50, 70, 90, 110, 120));
  EXPECT_THAT(prepared({{"raw"}, "crop"}, {1, 1, 2, 1}, picture), ElementsAre(40, 80));
  EXPECT_THAT(prepared({{"raw"}, "letterbox"}, {1, 2, 2, 1}, picture), ElementsAre(20, 100, 0, 0));
}

TEST(ResizeRule, ScalesTheShortSideUnlessTheLongOneWouldPassItsLimit) {
  const ResizeRule rule("800:1333", {});
  EXPECT_EQ(rule.place({480, 640}).columns.size, 1067);
  EXPECT_EQ(rule.place({1000, 100}).rows.size, 1333);
  EXPECT_EQ(rule.place({1000, 100}).columns.size, 133);
}

TEST(ResizeRule, AnOpenSideKeepsTheProportions) {
  EXPECT_EQ(ResizeRule("", {.height = 32}).place({64, 200}).columns.size, 100);
}

TEST(Prepare, NamesWhatIsWrong) {
  const auto expect = [](const PictureOptions& options, DType dtype, const Shape& shape, const char* words) {
    EXPECT_THAT([&] { PicturePreparer(options, dtype, shape).prepare(grey_row({1})); },
                ThrowsMessage<Error>(HasSubstr(words)));
  };
  const Shape fixed{1, 8, 8, 3};
  expect({}, DType::float32, fixed, "--preprocess");
  expect({{"keras"}}, DType::float32, fixed, "no recipe 'keras'");
  expect({{"tf"}}, DType::uint8, fixed, "as they are");
  expect({{"tf", "", {}, {0}}}, DType::float32, fixed, "--std");
  expect({{"tf", "", {1, 2}}}, DType::float32, fixed, "--mean");
  expect({{"caffe"}}, DType::float32, {1, 8, 8, 1}, "grey");
  expect({{"tf"}}, DType::float32, {4, 8, 8, 3}, "one picture");
  expect({{"tf"}, "none"}, DType::float32, fixed, "8x8");
  expect({{"tf"}, "9:8"}, DType::float32, fixed, "MIN:MAX");
  expect({{"tf"}, "crop"}, DType::float32, Shape::of_rank(4), "--shape");
  expect({{"tf"}, "2000000000:2000000000"}, DType::float32, Shape::of_rank(4), "too ");
}

}  // namespace
}  // namespace thaw::core
