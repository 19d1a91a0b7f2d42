#include "codecs/little_endian.h"
#include "codecs/picture.h"

namespace thaw::core {

Tensor decode_bmp(std::string_view bytes, int channels) {
  require(channels == 0 || channels == 3 || channels == 4, "a BMP picture decodes to 3 or 4 channels, not {}",
          channels);
  const int64_t start = little_endian<uint32_t>(bytes, 10);
  const int64_t width = little_endian<int32_t>(bytes, 18);
  const int64_t signed_height = little_endian<int32_t>(bytes, 22);  // negative when the top row comes first
  const int bits = little_endian<uint16_t>(bytes, 28);
  require(bits == 8 || bits == 24 || bits == 32, "a BMP picture should have 8, 24 or 32 bits a pixel, not {}",
          bits);
  const int stored = bits / 8;
  const int64_t height = std::abs(signed_height);
  const int64_t row_bytes = round_up(width * stored, 4);
  require(width > 0 && height > 0 && height <= (std::ssize(bytes) - start) / row_bytes,
          "the BMP picture is empty, compressed or cut short");

  if (channels == 0) channels = stored;
  Tensor picture = allocate_picture(DType::uint8, height, width, channels);
  uint8_t* to = picture.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel = bytes.data() + start + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      for (int c = 0; c < std::min(channels, 3); ++c) *to++ = pixel[stored == 1 ? 0 : 2 - c];
      if (channels == 4) *to++ = stored == 4 ? pixel[3] : 255;
    }
  }
  return picture;
}

}  // namespace thaw::core
