#include "codecs/wav.h"

#include "codecs/little_endian.h"

namespace thaw::core {
namespace {

// After the file's header, each chunk is a name, a size and that many bytes, padded to an even number.
std::string_view find_chunk(std::string_view bytes, std::string_view name) {
  for (size_t at = 12; at + 8 <= bytes.size();) {
    const size_t size = little_endian<uint32_t>(bytes, at + 4);
    require(size <= bytes.size() - at - 8, "the WAV file is cut short");
    if (bytes.substr(at, 4) == name) return bytes.substr(at + 8, size);
    at += 8 + size + size % 2;
  }
  fail("the WAV file has no '{}' chunk", name);
}

}  // namespace

Sound decode_wav(std::string_view bytes) {
  require(bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE",
          "this is not a WAV file");
  constexpr int kPcm = 1;
  const std::string_view format = find_chunk(bytes, "fmt ");
  require(little_endian<uint16_t>(format, 0) == kPcm && little_endian<uint16_t>(format, 14) == 16,
          "the WAV file's samples are not 16-bit PCM; convert it to that");
  const int64_t channels = little_endian<uint16_t>(format, 2);
  require(channels > 0, "the WAV file has no channels");

  const std::string_view data = find_chunk(bytes, "data");
  Tensor samples = Tensor::allocate(DType::float32, {std::ssize(data) / 2 / channels, channels});
  const std::span<float> values = samples.elements<float>();
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(little_endian<int16_t>(data, 2 * i)) / 32768;
  return {samples, little_endian<int32_t>(format, 4)};
}

}  // namespace thaw::core
