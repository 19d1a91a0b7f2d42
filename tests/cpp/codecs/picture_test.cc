#include "codecs/picture.h"

#include <gmock/gmock.h>

#include <random>

#include "base/budget.h"

namespace thaw::core {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_view_literals;

// From a palette: a transparent red pixel, then a blue one.
constexpr std::string_view kPng =
    "\x89\x50\x4E\x47\x0D\x0A\x1A\x0A\x00\x00\x00\x0D\x49\x48\x44\x52\x00\x00\x00\x02\x00\x00\x00\x01\x01"
    "\x03\x00\x00\x00\xCE\xEC\xED\xC9\x00\x00\x00\x06\x50\x4C\x54\x45\xFF\x00\x00\x00\x00\xFF\x6C\xA1\xFD"
    "\x8E\x00\x00\x00\x01\x74\x52\x4E\x53\x00\x40\xE6\xD8\x66\x00\x00\x00\x0A\x49\x44\x41\x54\x78\x9C\x63"
    "\x70\x00\x00\x00\x42\x00\x41\x29\x37\xF4\xEF\x00\x00\x00\x00\x49\x45\x4E\x44\xAE\x42\x60\x82"sv;

// 3 by 2 grey pixels of 100.
constexpr std::string_view kJpeg =
    "\xFF\xD8\xFF\xE0\x00\x10\x4A\x46\x49\x46\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xFF\xDB\x00\x43\x00"
    "\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01"
    "\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01"
    "\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01\xFF\xC0\x00\x0B\x08\x00\x02\x00\x03\x01\x01"
    "\x11\x00\xFF\xC4\x00\x14\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x08\xFF"
    "\xC4\x00\x14\x10\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xFF\xDA\x00\x08"
    "\x01\x01\x00\x00\x3F\x00\x0F\xBF\xFF\xD9"sv;

TEST(Png, GivesTheChannelsAndDepthAskedFor) {
  EXPECT_THAT(decode_png(kPng, {}).elements<uint8_t>(), ElementsAre(255, 0, 0, 0, 0, 0, 255, 255));
  EXPECT_THAT(decode_png(kPng, {.channels = 1}).elements<uint8_t>(), ElementsAre(76, 29));
  EXPECT_THAT(decode_png(kPng, {3, DType::uint16}).elements<uint16_t>(),
              ElementsAre(65535, 0, 0, 0, 0, 65535));
}

TEST(Jpeg, GivesTheChannelsAndSizeAskedFor) {
  EXPECT_EQ(jpeg_shape(kJpeg), Shape({2, 3, 1}));
  const Tensor picture = decode_jpeg(kJpeg, {.channels = 3, .ratio = 2});
  EXPECT_EQ(picture.shape(), Shape({1, 2, 3}));
  EXPECT_THAT(picture.elements<uint8_t>(), Each(100));
}

TEST(Jpeg, RefusesAHugePictureFromItsHeader) {
  std::string huge(kJpeg);
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  const auto is_too_large = ThrowsMessage<Error>(HasSubstr("too large"));
  EXPECT_THAT([&] { decode_jpeg(huge, {}); }, is_too_large);
  EXPECT_THAT([&] { decode_jpeg(huge, {.crop = Ints(4, 1)}); }, is_too_large);
  huge[huge.find("\xFF\xC0") + 1] = '\xC2';  // progressive
  EXPECT_THAT([&] { decode_jpeg(huge, {.ratio = 8}); }, is_too_large);
}

TEST(Jpeg, AProgressiveFileCountsAtItsFullSize) {
  std::string large(kJpeg);
  large.replace(large.find("\xFF\xC0"), 9, "\xFF\xC2\x00\x0B\x08\x04\x00\x04\x00"sv);
  const auto budget = std::make_shared<MemoryBudget>(1 << 20, "the limit");
  const MemoryBudget::Scope scope(budget);
  EXPECT_THAT([&] { decode_jpeg(large, {.ratio = 8}); }, ThrowsMessage<Error>(HasSubstr("2 MiB is needed")));
}

TEST(Jpeg, FindsItsExifAmongAnyNumberOfOtherBlocks) {
  std::string blocks;
  for (int i = 0; i < 300'000; ++i) blocks += "\xFF\xE1\x00\x03x"sv;
  blocks +=
      "\xFF\xE1\x00\x0A"
      "Exif\0\0II\xFF\xE1\x00\x0A"
      "Exif\0\0MM"sv;
  const std::string file = std::string(kJpeg).insert(2, blocks);
  EXPECT_EQ(jpeg_exif(file), "II");
  EXPECT_THAT(decode_jpeg(file, {}).elements<uint8_t>(), Each(100));
  for (size_t size = 4; size < 7; ++size) EXPECT_THROW(jpeg_exif(file.substr(0, size)), Error);
}

TEST(Pictures, AFileThatIsCutShortFails) {
  for (size_t size = 0; size < kPng.size(); ++size) EXPECT_THROW(decode_png(kPng.substr(0, size), {}), Error);
  for (size_t size = 0; size + 2 < kJpeg.size(); ++size)
    EXPECT_THROW(decode_jpeg(kJpeg.substr(0, size), {}), Error);
}

TEST(Pictures, DamageIsAnErrorOrAPicture) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const bool is_png = trial % 2 == 0;
    std::string damaged(is_png ? kPng : kJpeg);
    damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      EXPECT_EQ((is_png ? decode_png(damaged, {3}) : decode_jpeg(damaged, {3})).dim(2), 3);
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::bad_input) << error.what();
    }
  }
}

}  // namespace
}  // namespace thaw::core
