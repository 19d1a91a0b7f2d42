// Pictures and sound from the bytes of a file.
#include "ops/decode.h"

#include "lower/families.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

// As in TensorFlow, the bytes decide the format, not the op's name.
Val decode_picture(const Call& c) {
  const std::string dct = c.text("dct_method", "");
  require(dct.empty() || dct == "INTEGER_FAST" || dct == "INTEGER_ACCURATE",
          "dct_method should be INTEGER_FAST or INTEGER_ACCURATE");
  return c.builder.add(op::decode_picture, c.inputs,
                       {{"channels", c.integer("channels", c.op == "DecodeGif" ? 3 : 0)},
                        {"dtype", c.dtype("dtype", DType::uint8)},
                        {"ratio", c.integer("ratio", 1)},
                        {"accurate_dct", dct == "INTEGER_ACCURATE"},
                        {"fancy_upscaling", c.flag("fancy_upscaling", true)},
                        {"recover_truncated", c.flag("try_recover_truncated", false)}});
}

constexpr Lowering kLowerings[] = {
    {"DecodeJpeg DecodeAndCropJpeg DecodePng DecodeBmp DecodeImage",
     [](Call& c) { return decode_picture(c); }},
    // TensorFlow 1's decode_image has a branch with this op, which only a GIF file takes.
    {"DecodeGif", [](Call& c) { return expand_dims(decode_picture(c), 0); }},
    {"ExtractJpegShape",
     [](Call& c) { return cast(build(op::jpeg_shape, {c[0]}), c.dtype("output_type", DType::int32)); }},
    {"DecodeWav",
     [](Call& c) {
       return c.builder.add_all(
           op::decode_wav, {c[0]},
           {{"samples", c.integer("desired_samples", -1)}, {"channels", c.integer("desired_channels", -1)}});
     }},
};

}  // namespace

Family decode_lowerings() { return kLowerings; }

}  // namespace thaw::core
