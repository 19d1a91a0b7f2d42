#include "ops/decode.h"

#include "base/convert.h"
#include "codecs/picture.h"
#include "codecs/wav.h"

namespace thaw::core {
namespace {

void require_file(const Infer& in) {
  require(in.dtype(0) == DType::string && compatible(in.shape(0), Shape{}),
          "a file's contents should be one string, and are {}{}", in.dtype(0), in.shape(0));
}

void infer_decode_picture(Infer& in) {
  require_file(in);
  const int64_t channels = in.attrs.integer("channels");
  const int64_t ratio = in.attrs.integer("ratio");
  const DType dtype = in.attrs.dtype("dtype");
  require(channels >= 0 && channels <= 4, "a picture cannot have {} channels", channels);
  require(ratio >= 1 && ratio <= 8, "a picture cannot be scaled down by {}", ratio);
  if (dtype != DType::uint8 && dtype != DType::uint16 && dtype != DType::float32) refuse_dtype(dtype);
  require(in.count() == 1 || compatible(in.shape(1), {4}), "a crop window should be four numbers");
  in.result(dtype, {kUnknown, kUnknown, channels == 0 ? kUnknown : channels});
}

// In the type that the format gives.
Tensor decode_samples(std::string_view bytes, const Attrs& attrs, const Ints& crop) {
  const auto channels = static_cast<int>(attrs.integer("channels"));
  const PictureFormat format = picture_format(bytes);
  require(crop.empty() || format == PictureFormat::jpeg,
          "only a JPEG picture can be cropped as it is decoded");
  switch (format) {
    case PictureFormat::jpeg:
      return decode_jpeg(bytes,
                         {channels, static_cast<int>(attrs.integer("ratio")), attrs.flag("accurate_dct"),
                          attrs.flag("fancy_upscaling"), attrs.flag("recover_truncated"), crop});
    case PictureFormat::png:
      return decode_png(bytes,
                        {channels, attrs.dtype("dtype") == DType::uint8 ? DType::uint8 : DType::uint16});
    case PictureFormat::bmp:
      return decode_bmp(bytes, channels);
    case PictureFormat::unknown:
      fail("the {} bytes are not a JPEG, PNG or BMP picture", bytes.size());
    default:
      refuse("{} pictures are not supported; convert it to PNG", to_string(format));
  }
}

void run_decode_picture(KernelCall& k) {
  const Tensor samples =
      decode_samples(k[0].item<std::string>(), k.attrs, k.count() > 1 ? k[1].to_ints() : Ints{});
  Tensor picture = convert(samples, k.output_type().dtype);
  if (picture.dtype() == DType::float32) {
    const auto scale = static_cast<float>(1.0 / (samples.dtype() == DType::uint8 ? 255 : 65535));
    for (float& sample : picture.elements<float>()) sample *= scale;
  } else if (picture.dtype() != samples.dtype()) {
    for (uint16_t& sample : picture.elements<uint16_t>()) sample *= 256;
  }
  k.set_output(0, picture);
}

void infer_decode_wav(Infer& in) {
  require_file(in);
  in.result(DType::float32, {in.attrs.integer("samples"), in.attrs.integer("channels")});
  in.result(DType::int32, {});
}

void run_decode_wav(KernelCall& k) {
  const auto [stored, rate] = decode_wav(k[0].item<std::string>());
  const auto wanted = [&](std::string_view name, int64_t own) {
    return k.attrs.integer(name) == kUnknown ? own : k.attrs.integer(name);
  };
  const int64_t stored_channels = stored.dim(1);
  const int64_t channels = wanted("channels", stored_channels);
  Tensor& samples = k.output(0, {wanted("samples", stored.dim(0)), channels});
  std::ranges::fill(samples.elements<float>(), 0);
  const float* from = stored.data<float>();
  float* to = samples.data<float>();
  for (int64_t time = std::min(samples.dim(0), stored.dim(0)); time > 0; --time, from += stored_channels) {
    for (int64_t c = 0; c < channels; ++c) *to++ = from[std::min(c, stored_channels - 1)];
  }
  *k.output(1).data<int32_t>() = rate;
}

}  // namespace

const OpDef op::decode_picture{.name = "DecodePicture",
                               .operands = {1, 2},
                               .infer = infer_decode_picture,
                               .reference = run_decode_picture};

const OpDef op::jpeg_shape{
    .name = "JpegShape",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_file(in);
          in.result(DType::int64, {3});
        },
    .reference =
        [](KernelCall& k) {
          k.set_output(0, Tensor::of_ints(core::jpeg_shape(k[0].item<std::string>()).dims()));
        },
};

const OpDef op::decode_wav{
    .name = "DecodeWav", .operands = {1}, .infer = infer_decode_wav, .reference = run_decode_wav};

}  // namespace thaw::core
