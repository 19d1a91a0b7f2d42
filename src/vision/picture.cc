#include "vision/picture.h"

#include "base/file.h"
#include "base/text.h"
#include "codecs/exif.h"
#include "codecs/picture.h"

namespace thaw::core {

Tensor decode_rgb(std::string_view bytes) {
  const PictureFormat format = picture_format(bytes);
  if (format == PictureFormat::jpeg) return decode_jpeg(bytes, {.channels = 3});
  if (format == PictureFormat::png) return decode_png(bytes, {.channels = 3});
  require(!bytes.empty(), "the file is empty");
  require(format != PictureFormat::unknown, "it is not a JPEG or PNG picture");
  fail("it is a {} picture; convert it to PNG or JPEG", to_string(format));
}

void check_orientation(std::string_view orientation) {
  require(orientation.empty() || orientation == "stored" || orientation == "exif",
          "--orientation takes stored or exif, not {}", quote(orientation));
}

Picture::Picture(std::string encoded, std::string_view orientation) : encoded_(std::move(encoded)) {
  const PictureFormat format = picture_format(encoded_);
  if (orientation == "stored" || (format != PictureFormat::jpeg && format != PictureFormat::png)) return;
  const int recorded = exif_orientation(encoded_);
  if (recorded == kUpright) return;
  has_unchosen_orientation_ = orientation.empty();
  if (has_unchosen_orientation_) return;
  pixels_ = turn_upright(decode_rgb(encoded_), recorded);
  encoded_.clear();
}

Picture::Picture(const Tensor& pixels) {
  const int64_t channels = pixels.rank() == 3 ? pixels.dim(2) : 1;
  require(pixels.dtype() == DType::uint8 && (pixels.rank() == 2 || pixels.rank() == 3) && pixels.size() > 0 &&
              (channels == 1 || channels == 3 || channels == 4),
          "a picture is uint8[height, width, 3] in RGB order, or grey or RGBA, and this is {}; an array that "
          "you have prepared yourself goes to `run`",
          pixels);
  if (channels == 3) {
    pixels_ = pixels;
    return;
  }
  pixels_ = allocate_picture(DType::uint8, pixels.dim(0), pixels.dim(1), 3);
  auto* target = pixels_.data<uint8_t>();
  const std::span<const uint8_t> samples = pixels.elements<uint8_t>();
  for (size_t pixel = 0; pixel < samples.size(); pixel += channels) {
    for (int channel = 0; channel < 3; ++channel) *target++ = samples[pixel + (channels == 1 ? 0 : channel)];
  }
}

Picture Picture::open(const std::string& path, std::string_view orientation) {
  const auto file = MappedFile::open(path);
  Picture picture = with_context([&] { return printable(path); },
                                 [&] { return Picture(std::string(file->bytes()), orientation); });
  picture.name_ = printable(path);
  return picture;
}

const Tensor& Picture::pixels() const {
  if (!pixels_) {
    pixels_ = with_context([&] { return name_; }, [&] { return decode_rgb(encoded_); });
  }
  return pixels_;
}

std::string Picture::encoded() const { return encoded_.empty() && pixels_ ? encode_png(pixels_) : encoded_; }

}  // namespace thaw::core
