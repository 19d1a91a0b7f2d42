#include "codecs/picture.h"

#include <array>

namespace thaw::core {

PictureFormat picture_format(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8\xFF")) return PictureFormat::jpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return PictureFormat::png;
  if (bytes.starts_with("GIF8")) return PictureFormat::gif;
  if (bytes.starts_with("BM")) return PictureFormat::bmp;
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") {
    return PictureFormat::webp;
  }
  return PictureFormat::unknown;
}

std::string_view to_string(PictureFormat format) {
  constexpr std::array<std::string_view, 6> kNames{"unknown", "JPEG", "PNG", "GIF", "BMP", "WebP"};
  return kNames[static_cast<size_t>(format)];
}

void check_picture_size(int64_t height, int64_t width, int64_t channels) {
  constexpr int64_t kSampleLimit = int64_t{1} << 29;
  const Shape shape{height, width, channels};
  require(shape.size() < kSampleLimit,
          "the picture is too large: {} by {} pixels, and the limit is {} million pixels; scale it down",
          width, height, kSampleLimit / std::max<int64_t>(channels, 1) / 1'000'000);
}

Tensor allocate_picture(DType dtype, int64_t height, int64_t width, int64_t channels) {
  check_picture_size(height, width, channels);
  return Tensor::allocate(dtype, {height, width, channels});
}

}  // namespace thaw::core
