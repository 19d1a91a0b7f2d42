#include "codecs/exif.h"

#include "codecs/picture.h"

namespace thaw::core {
namespace {

constexpr size_t kOrientationTag = 0x112;
constexpr size_t kEntrySize = 12;
constexpr size_t kLastOrientation = 8;

// An EXIF block is a TIFF file, in either byte order. What lies past its end reads as 0.
size_t tiff_number(std::string_view tiff, size_t offset, size_t width) {
  if (offset + width > tiff.size()) return 0;
  size_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number = number << 8 | static_cast<uint8_t>(tiff[offset + (tiff.starts_with("II") ? width - 1 - i : i)]);
  }
  return number;
}

}  // namespace

int exif_orientation(std::string_view bytes) {
  const std::string tiff = picture_format(bytes) == PictureFormat::jpeg ? jpeg_exif(bytes) : png_exif(bytes);
  const size_t directory = tiff_number(tiff, 4, 4);
  for (size_t i = 0; i < tiff_number(tiff, directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (tiff_number(tiff, entry, 2) != kOrientationTag) continue;
    const size_t orientation = tiff_number(tiff, entry + 8, 2);
    if (orientation > 0 && orientation <= kLastOrientation) return static_cast<int>(orientation);
  }
  return kUpright;
}

Tensor turn_upright(const Tensor& picture, int orientation) {
  if (orientation == kUpright) return picture;
  const bool swaps_axes = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const int64_t height = picture.dim(0);
  const int64_t width = picture.dim(1);
  const int64_t channels = picture.dim(2);
  Tensor turned =
      Tensor::allocate(DType::uint8, swaps_axes ? Shape{width, height, channels} : picture.shape());
  const auto* source = picture.data<uint8_t>();
  auto* target = turned.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, source += channels) {
      const int64_t row = reverses_rows ? height - 1 - y : y;
      const int64_t column = reverses_columns ? width - 1 - x : x;
      std::copy_n(source, channels,
                  target + (swaps_axes ? column * height + row : row * width + column) * channels);
    }
  }
  return turned;
}

}  // namespace thaw::core
