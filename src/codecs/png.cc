#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "base/convert.h"
#include "base/function_ref.h"
#include "codecs/picture.h"

namespace thaw::core {
namespace {

constexpr png_uint_32 kPixelChunk = 0x49444154;    // IDAT
constexpr png_uint_32 kProfileChunk = 0x69434350;  // iCCP
constexpr int kMostProfiles = 4;
constexpr size_t kMostSurplus = 64 << 10;

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info(png_create_info_struct(png)),
        unread_(bytes) {
    png_set_read_fn(png, this, on_read);
  }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  // libpng leaves by longjmp on an error, so `work` must have no variable with a destructor.
  void guarded(FunctionRef<void()> work) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) != 0) fail("cannot decode the PNG picture: {}", message_);
    work();
  }

  // Only inside `guarded`.
  void read_header() const {
    // These leave the pixels alone, and a thousand of them may each unpack to megabytes.
    constexpr png_byte kPackedTexts[] = "zTXt\0iTXt";
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, kPackedTexts, 2);
    png_read_info(png, info);
  }

  png_structp png;
  png_infop info;

 private:
  static void on_error(png_structp png, const char* message) {
    auto* reader = static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader->message_, sizeof(message_), "%s", message);
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  static void on_read(png_structp png, png_bytep target, size_t size) {
    auto& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    if (size > reader.unread_.size()) png_error(png, "the file is cut short");
    std::memcpy(target, reader.unread_.data(), size);
    reader.unread_.remove_prefix(size);
    if ((png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0) reader.check_chunk(target);
    if ((png_get_io_state(png) & PNG_IO_CHUNK_DATA) != 0) reader.check_surplus(size);
  }

  // libpng allocates as much as a chunk claims to have before it reads any, and unpacks every profile.
  void check_chunk(png_const_bytep header) {
    if (png_get_uint_32(header) > unread_.size()) png_error(png, "the file is cut short");
    profiles_ += png_get_uint_32(header + 4) == kProfileChunk;
    if (profiles_ > kMostProfiles) png_error(png, "it has more than 4 colour profiles");
  }

  // libpng also unpacks whatever follows the last row, which may be a thousand times its size.
  void check_surplus(size_t size) {
    const bool is_past_the_rows = png_get_interlace_type(png, info) == PNG_INTERLACE_NONE
                                      ? png_get_current_row_number(png) >= png_get_image_height(png, info)
                                      : png_get_current_pass_number(png) >= PNG_INTERLACE_ADAM7_PASSES;
    if (is_past_the_rows && png_get_io_chunk_type(png) == kPixelChunk) surplus_ += size;
    if (surplus_ > kMostSurplus) png_error(png, "it has more than 64 KiB of pixels after its last row");
  }

  int profiles_ = 0;
  size_t surplus_ = 0;
  std::string_view unread_;
  char message_[200]{};
};

int stored_channels(png_structp png, png_infop info) {
  if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE) return png_get_channels(png, info);
  return png_get_valid(png, info, PNG_INFO_tRNS) ? 4 : 3;
}

void choose_alpha(png_structp png, png_infop info, bool wants_alpha) {
  const bool has_alpha = png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA;
  const bool has_transparency = png_get_valid(png, info, PNG_INFO_tRNS);
  if (!wants_alpha) {
    if (has_alpha || has_transparency) png_set_strip_alpha(png);
  } else if (has_transparency) {
    png_set_tRNS_to_alpha(png);
  } else if (!has_alpha) {
    // As in TensorFlow, which leaves the alpha of a file with under 8 bits unscaled.
    png_set_add_alpha(png, (1U << png_get_bit_depth(png, info)) - 1, PNG_FILLER_AFTER);
  }
}

void choose_transforms(png_structp png, png_infop info, int channels, bool wants_16_bits) {
  const int color_type = png_get_color_type(png, info);
  const bool is_grey = (color_type & PNG_COLOR_MASK_COLOR) == 0;
  choose_alpha(png, info, channels % 2 == 0);
  if (png_get_bit_depth(png, info) == 16) wants_16_bits ? png_set_swap(png) : png_set_strip_16(png);
  png_set_packing(png);
  if (color_type == PNG_COLOR_TYPE_PALETTE) png_set_palette_to_rgb(png);
  if (is_grey && png_get_bit_depth(png, info) < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (channels < 3 && !is_grey) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (channels >= 3 && is_grey) png_set_gray_to_rgb(png);
}

}  // namespace

Tensor decode_png(std::string_view bytes, const PngOptions& options) {
  require(options.channels >= 0 && options.channels <= 4, "a PNG picture decodes to 1 to 4 channels, not {}",
          options.channels);
  require(options.dtype == DType::uint8 || options.dtype == DType::uint16,
          "a PNG picture decodes to uint8 or uint16, not {}", options.dtype);
  PngReader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  int passes = 0;
  reader.guarded([&] {
    reader.read_header();
    const int channels = options.channels != 0 ? options.channels : stored_channels(png, info);
    choose_transforms(png, info, channels, options.dtype == DType::uint16);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });

  const int64_t height = png_get_image_height(png, info);
  Tensor picture = allocate_picture(png_get_bit_depth(png, info) == 16 ? DType::uint16 : DType::uint8, height,
                                    png_get_image_width(png, info), png_get_channels(png, info));
  const size_t row_bytes = png_get_rowbytes(png, info);
  if (row_bytes * height != picture.byte_size()) panic("libpng's rows do not fit {}", picture);
  reader.guarded([&] {
    auto* rows = reinterpret_cast<png_bytep>(picture.bytes());
    for (int64_t i = 0; i < passes * height; ++i) png_read_row(png, rows + i % height * row_bytes, nullptr);
    png_read_end(png, nullptr);
  });
  if (picture.dtype() == options.dtype) return picture;

  Tensor wide = convert(picture, DType::uint16);
  for (uint16_t& sample : wide.elements<uint16_t>()) sample *= 257;  // 255 becomes 65535
  return wide;
}

std::string png_exif(std::string_view bytes) {
  PngReader reader(bytes);
  png_uint_32 size = 0;
  png_bytep block = nullptr;
  reader.guarded([&] { reader.read_header(); });
  png_get_eXIf_1(reader.png, reader.info, &size, &block);
  return {block, block + size};
}

std::string encode_png(const Tensor& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.dim(1)),
                  .height = static_cast<png_uint_32>(picture.dim(0)),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, 0);
  const bool is_written =
      png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.bytes(), 0, nullptr);
  require(is_written, "cannot encode the PNG picture: {}", std::string_view(image.message));
  bytes.resize(size);
  return bytes;
}

}  // namespace thaw::core
