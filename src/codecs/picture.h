#pragma once

#include <string_view>

#include "base/tensor.h"

// Decoders from bytes to [height, width, channels]. With the same options they give TensorFlow's pixels.

namespace thaw::core {

enum class PictureFormat { unknown, jpeg, png, gif, bmp, webp };

// By the first bytes.
PictureFormat picture_format(std::string_view bytes);
std::string_view to_string(PictureFormat format);

// Both fail on a picture of 2^29 samples or more; TensorFlow has the same limit.
void check_picture_size(int64_t height, int64_t width, int64_t channels);
Tensor allocate_picture(DType dtype, int64_t height, int64_t width, int64_t channels);

struct JpegOptions {
  int channels = 0;          // 1 or 3; 0 for those of the file, with CMYK as RGB
  int ratio = 1;             // 1, 2, 4 or 8: divides the height and the width
  bool accurate_dct = true;  // as PIL and OpenCV; TensorFlow's default is the fast method
  bool fancy_upscaling = true;
  bool recover_truncated = false;
  // Top, left, height and width of the part to decode; empty for all. Colours at its edges are not
  // smoothed with those outside.
  Ints crop;
};

// uint8. EXIF orientation is not applied.
Tensor decode_jpeg(std::string_view bytes, const JpegOptions& options);

// From the header alone, with the channels as stored: 4 for CMYK.
Shape jpeg_shape(std::string_view bytes);

struct PngOptions {
  int channels = 0;            // 1 grey, 2 grey and alpha, 3 RGB, 4 RGBA; 0 for those of the file
  DType dtype = DType::uint8;  // or uint16
};

Tensor decode_png(std::string_view bytes, const PngOptions& options);

// uint8, with 3 or 4 channels, or 0 for those of the file. As in TensorFlow, 8-bit pixels are grey levels.
Tensor decode_bmp(std::string_view bytes, int channels);

// The file's EXIF block, which is a TIFF file; empty if it has none before its pixels.
std::string jpeg_exif(std::string_view bytes);
std::string png_exif(std::string_view bytes);

// From uint8 [height, width, 3].
std::string encode_jpeg(const Tensor& picture);
std::string encode_png(const Tensor& picture);

}  // namespace thaw::core
