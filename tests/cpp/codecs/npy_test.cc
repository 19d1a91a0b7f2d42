#include "codecs/npy.h"

#include <gmock/gmock.h>

#include <cstdio>
#include <random>

#include "base/convert.h"
#include "codecs/npz.h"

namespace thaw::core {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_literals;

std::string npy_file(const std::string& header, const std::string& body) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + body;
}

std::string npy_file(const std::string& type, const std::string& shape, const std::string& body) {
  return npy_file("{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}", body);
}

std::string npz_file(const NamedArrays& arrays) {
  const std::string path = testing::TempDir() + "thaw_npz_" + std::to_string(getpid());
  AtomicFile file(path);
  write_npz(arrays, file);
  file.commit();
  std::string bytes(MappedFile::open(path)->bytes());
  std::remove(path.c_str());
  return bytes;
}

void expect_failure(const std::string& file, const std::string& words) {
  EXPECT_THAT([&] { decode_npy(file, nullptr); }, ThrowsMessage<Error>(HasSubstr(words)));
}

TEST(Npy, ReadsFortranOrderInBigEndian) {
  const std::string file =
      npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L), }", "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  EXPECT_TRUE(identical(decode_npy(file, nullptr), Tensor::of<int16_t>({2, 3}, {1, 2, 3, 4, 5, 256})));
}

TEST(Npy, ReadsStringsWithoutTheirPadding) {
  EXPECT_THAT(decode_npy(npy_file("|S3", "(2,)", "a\0bc\0\0"s), nullptr).elements<std::string>(),
              ElementsAre("a\0b"s, "c"));
  EXPECT_EQ(decode_npy(npy_file("<U2", "()", "\xE9\0\0\0\0\0\0\0"s), nullptr).item<std::string>(), "\u00E9");
}

TEST(Npy, ReadsAnyNonZeroByteAsTrue) {
  const std::string file = npy_file("|b1", "(2,)", "\0\7"s);
  EXPECT_TRUE(identical(decode_npy(file, nullptr), Tensor::of<bool>({2}, {false, true})));
}

TEST(Npy, NamesWhatIsWrong) {
  expect_failure(npy_file("|O", "(1,)", "pickle"), "pickled");
  expect_failure(npy_file("<M8[s]", "()", "12345678"), "'<M8[s]'");
  expect_failure(npy_file("<f4", "(2,)", "1234"), "cut short");
  expect_failure(npy_file("<f4", "(-2,)", ""), "header");
  expect_failure(npy_file("|S0", "(1000000000000,)", ""), "cut short");
  expect_failure(npy_file("<f4", "(4611686018427387904, 4)", ""), "too many elements");
  expect_failure(npy_file("<U1", "()", "\xFF\xFF\xFF\xFF"), "Unicode");
}

TEST(Npz, KeepsNamesOrderAndValues) {
  const NamedArrays arrays{{"z/last:1", Tensor::of<float>({1, 2}, {0.5, -1})},
                           {"empty", Tensor::zeros(DType::int64, {0, 3})},
                           {"text", Tensor::of<std::string>({2}, {"", "abc"})},
                           {"\u00E9", Tensor::scalar(true)}};
  const std::string file = npz_file(arrays);
  ASSERT_TRUE(is_npz(file));
  const NamedArrays read = decode_npz(file);
  ASSERT_EQ(read.size(), arrays.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_EQ(read[i].name, arrays[i].name);
    EXPECT_TRUE(identical(read[i].tensor, arrays[i].tensor)) << read[i].name;
  }
  EXPECT_TRUE(decode_npz(npz_file({})).empty());
}

TEST(Npz, SavesBFloat16AsFloat32) {
  const Tensor values = Tensor::of<float>({2}, {1.5, -2});
  EXPECT_TRUE(identical(decode_npz(npz_file({{"x", convert(values, DType::bfloat16)}}))[0].tensor, values));
}

TEST(Npz, DamageIsAnErrorOrHarmless) {
  const Tensor values = Tensor::of<int32_t>({2, 2}, {1, 2, 3, 4});
  const std::string whole = npz_file({{"x", values}});
  std::mt19937 random(1);
  for (size_t position = 0; position < whole.size(); ++position) {
    EXPECT_THROW(decode_npz(whole.substr(0, position)), Error);
    std::string damaged = whole;
    damaged[position] ^= static_cast<char>(1 << random() % 8);
    try {
      for (const NamedArray& array : decode_npz(damaged))
        EXPECT_TRUE(identical(array.tensor, values)) << position;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::bad_input) << error.what();
    }
  }
}

}  // namespace
}  // namespace thaw::core
