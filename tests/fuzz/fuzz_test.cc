#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.h"
#include "codecs/picture.h"
#include "fuzz/mutator.h"

namespace thaw::core::fuzz {
namespace {

std::string read_file(const std::string& path) { return std::string(MappedFile::open(path)->bytes()); }

TEST(Findings, EndAsEachOneExpects) {
  for (const auto& file : std::filesystem::directory_iterator(CHECKOUT "/tests/data/findings")) {
    SCOPED_TRACE(file.path().filename());
    const Parts parts = parse_bundle(read_file(file.path()));
    ASSERT_TRUE(!parts.empty() && parts.back().name == "--expect");
    const std::string& words = parts.back().bytes;
    const std::string message = consume(parts);
    EXPECT_TRUE(words.empty() ? message.empty() : message.find(words) != message.npos) << message;
  }
}

TEST(Mutator, GetsPastTheChecksumsOfAPlan) {
  const Parts seed{{"plan", read_file(CHECKOUT "/tests/data/plans/format1.thaw")}, {"--model", "plan"}};
  Editor editor([](uint8_t* /*data*/, size_t size, size_t /*most*/) { return size; });
  int accepted = 0;
  for (int i = 0; i < 12; ++i) {
    Parts parts = seed;
    mutate(parts, editor);
    const std::string message = consume(parse_bundle(to_bundle(parts)));
    accepted += parts[0].bytes != seed[0].bytes && message.find("checksum") == message.npos;
  }
  EXPECT_GE(accepted, 8);
}

TEST(Mutator, GetsPastTheChecksumsOfAPicture) {
  const Parts seed{{"picture", encode_png(Tensor::zeros(DType::uint8, {4, 4, 3}))}};
  Editor editor([](uint8_t* /*data*/, size_t size, size_t /*most*/) { return size; });
  int changed = 0;
  int refused = 0;
  for (int i = 0; i < 40; ++i) {
    Parts parts = seed;
    mutate(parts, editor);
    changed += parts[0].bytes != seed[0].bytes;
    refused += consume(parts).find("CRC") != std::string::npos;
  }
  EXPECT_GE(changed, 8);
  EXPECT_LE(refused, 2);
}

}  // namespace
}  // namespace thaw::core::fuzz
