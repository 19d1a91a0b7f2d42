#include <csetjmp>
#include <cstdio>  // jpeglib.h needs FILE

#include <jpeglib.h>

#include <jerror.h>

#include <vector>

#include "base/budget.h"
#include "base/function_ref.h"
#include "codecs/picture.h"

namespace thaw::core {
namespace {

// Each scan of a progressive file costs a pass over the picture, and needs only a few bytes.
constexpr int kMostScans = 500;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kQuality = 92;

class JpegReader {
 public:
  JpegReader(std::string_view bytes, bool recover_truncated) : recover_truncated_(recover_truncated) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    guarded([&] {
      jpeg_create_decompress(&info);
      info.progress = &progress_;
      jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_set_marker_processor(&info, kExifMarker, on_exif_marker);
      jpeg_read_header(&info, TRUE);
    });
  }

  // libjpeg leaves by longjmp on an error, so `work` must have no variable with a destructor.
  void guarded(FunctionRef<void()> work) {
    if (setjmp(escape_) != 0) fail("cannot decode the JPEG picture: {}", message_);
    work();
  }

  struct Info : jpeg_decompress_struct {
    ~Info() { jpeg_destroy_decompress(this); }
  } info{};
  std::string_view exif;  // the first such block

 private:
  static JpegReader& owner(j_common_ptr common) { return *static_cast<JpegReader*>(common->client_data); }

  static void on_error(j_common_ptr common) {
    common->err->format_message(common, owner(common).message_);
    std::longjmp(owner(common).escape_, 1);
  }

  // Of the warnings, only an early end of the file is an error, as in TensorFlow and PIL.
  static void on_message(j_common_ptr common, int /*level*/) {
    if (common->err->msg_code == JWRN_JPEG_EOF && !owner(common).recover_truncated_) on_error(common);
  }

  // In place of jpeg_save_markers, whose time grows with the square of their number.
  static boolean on_exif_marker(j_decompress_ptr info) {
    constexpr std::string_view kHeading("Exif\0\0", 6);
    jpeg_source_mgr& source = *info->src;
    const std::string_view rest(reinterpret_cast<const char*>(source.next_input_byte),
                                source.bytes_in_buffer);
    // It counts its own two bytes.
    const long length =
        rest.size() < 2 ? 2 : std::max(2, source.next_input_byte[0] << 8 | source.next_input_byte[1]);
    const std::string_view block = rest.substr(std::min<size_t>(rest.size(), 2), length - 2);
    std::string_view& exif = static_cast<JpegReader*>(info->client_data)->exif;
    if (exif.empty() && block.starts_with(kHeading)) exif = block.substr(kHeading.size());
    source.skip_input_data(info, length);
    return TRUE;
  }

  static void on_progress(j_common_ptr common) {
    JpegReader& reader = owner(common);
    if (reader.info.input_scan_number <= kMostScans) return;
    std::snprintf(reader.message_, sizeof(message_), "it has more than %d scans", kMostScans);
    std::longjmp(reader.escape_, 1);
  }

  bool recover_truncated_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf escape_{};
  char message_[JMSG_LENGTH_MAX]{};
};

// Adobe's programs store CMYK inverted.
void cmyk_to_rgb(std::span<const uint8_t> cmyk, bool is_inverted, uint8_t* rgb) {
  const auto light = [&](size_t i) { return is_inverted ? cmyk[i] : 255 - cmyk[i]; };
  for (size_t pixel = 0; pixel < cmyk.size(); pixel += 4) {
    for (size_t channel = 0; channel < 3; ++channel) {
      *rgb++ = static_cast<uint8_t>(light(pixel + channel) * light(pixel + 3) / 255);
    }
  }
}

std::array<int64_t, 4> choose_part(const Ints& crop, const jpeg_decompress_struct& info) {
  const int64_t height = info.output_height;
  const int64_t width = info.output_width;
  if (crop.empty()) return {0, 0, height, width};
  const auto fits = [](int64_t start, int64_t size, int64_t limit) {
    return start >= 0 && size > 0 && size <= limit - start;
  };
  require(crop.size() == 4 && fits(crop[0], crop[2], height) && fits(crop[1], crop[3], width),
          "the crop window is not inside the picture of {} by {} pixels", width, height);
  return {crop[0], crop[1], crop[2], crop[3]};
}

// For a file in several scans, libjpeg holds the whole picture's coefficients, however little is asked for.
std::shared_ptr<void> charge_coefficients(const jpeg_decompress_struct& info) {
  check_picture_size(info.image_height, info.image_width, std::min(info.num_components, 3));
  size_t blocks = 0;
  for (const jpeg_component_info& component : std::span(info.comp_info, info.num_components))
    blocks += size_t{component.width_in_blocks} * component.height_in_blocks;
  return MemoryBudget::charge(blocks * sizeof(JBLOCK));
}

}  // namespace

Shape jpeg_shape(std::string_view bytes) {
  const JpegReader reader(bytes, false);
  return {reader.info.image_height, reader.info.image_width, reader.info.num_components};
}

Tensor decode_jpeg(std::string_view bytes, const JpegOptions& options) {
  require(options.channels == 0 || options.channels == 1 || options.channels == 3,
          "a JPEG picture decodes to 1 or 3 channels, not {}", options.channels);
  require(options.ratio == 1 || options.ratio == 2 || options.ratio == 4 || options.ratio == 8,
          "a JPEG picture is scaled down by 1, 2, 4 or 8, not {}", options.ratio);
  JpegReader reader(bytes, options.recover_truncated);
  jpeg_decompress_struct& info = reader.info;
  const int channels = options.channels != 0 ? options.channels : (info.num_components == 1 ? 1 : 3);
  const bool is_cmyk = info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK;
  info.out_color_space = channels == 1 ? JCS_GRAYSCALE : (is_cmyk ? JCS_CMYK : JCS_RGB);
  info.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
  info.scale_denom = info.scale_num * options.ratio;
  info.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
  bool has_several_scans = false;
  reader.guarded([&] {
    jpeg_calc_output_dimensions(&info);
    has_several_scans = jpeg_has_multiple_scans(&info);
  });

  check_picture_size(info.output_height, info.output_width, channels);
  const std::shared_ptr<void> charge = has_several_scans ? charge_coefficients(info) : nullptr;
  const auto [top, left, height, width] = choose_part(options.crop, info);
  Tensor picture = allocate_picture(DType::uint8, height, width, channels);
  std::vector<uint8_t> row(size_t{info.output_width} * info.output_components);
  reader.guarded([&] {
    jpeg_start_decompress(&info);
    JDIMENSION first = left;  // libjpeg moves it back to the start of a block
    JDIMENSION count = width;
    jpeg_crop_scanline(&info, &first, &count);
    jpeg_skip_scanlines(&info, top);
    const auto part =
        std::span(row).subspan((left - first) * info.output_components, width * info.output_components);
    for (int64_t y = 0; y < height; ++y) {
      uint8_t* target = row.data();
      jpeg_read_scanlines(&info, &target, 1);
      uint8_t* pixels = picture.data<uint8_t>() + y * width * channels;
      if (info.out_color_space == JCS_CMYK) {
        cmyk_to_rgb(part, info.saw_Adobe_marker, pixels);
      } else {
        std::ranges::copy(part, pixels);
      }
    }
  });
  return picture;
}

std::string jpeg_exif(std::string_view bytes) { return std::string(JpegReader(bytes, false).exif); }

std::string encode_jpeg(const Tensor& picture) {
  require(std::max(picture.dim(0), picture.dim(1)) <= JPEG_MAX_DIMENSION,
          "a JPEG picture has at most {} pixels a side; write a PNG", JPEG_MAX_DIMENSION);
  // The settings are valid and the file is in memory, so libjpeg has no error to report but a lack of that.
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  errors.error_exit = [](j_common_ptr /*common*/) { throw std::bad_alloc(); };
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_create_compress(&info);
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_height = picture.dim(0);
  info.image_width = picture.dim(1);
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, kQuality, TRUE);
  jpeg_start_compress(&info, TRUE);
  for (int64_t y = 0; y < picture.dim(0); ++y) {
    auto* row = picture.row(y).data<uint8_t>();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(buffer, std::free);
  return {buffer, buffer + size};
}

}  // namespace thaw::core
