#include "ops/quantize.h"

#include "base/parallel.h"
#include "ops/elementwise.h"

namespace thaw::core {
namespace {

template <DType kFrom, DType kTo>
void infer_conversion(Infer& in) {
  Levels::of(in.attrs);
  require(in.dtype(0) == kFrom, "the operand should be {}, and is {}", kFrom, in.dtype(0));
  in.result(kTo, in.shape(0));
}

template <typename From, typename To, To (Levels::*kConvert)(From) const>
void run_conversion(KernelCall& k) {
  const Levels levels = Levels::of(k.attrs);
  const From* from = k[0].data<From>();
  To* to = k.output().data<To>();
  parallel_ranges(k[0].size(), 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) to[i] = (levels.*kConvert)(from[i]);
  });
}

void infer_widen_weights(Infer& in) {
  const bool is_scaled = in.count() == 2;
  require(in.dtype(0) == (is_scaled ? DType::int8 : DType::float16),
          "the weights should be float16, or int8 with scales, and are {}", in.dtype(0));
  require(!is_scaled || (in.dtype(1) == DType::float32 && compatible(in.shape(1), Shape{in.shape(0)[-1]})),
          "there should be one float32 scale for each channel of the weights {}", in.shape(0));
  in.result(DType::float32, in.shape(0));
}

void widen_halves(const Float16* from, float* to, int64_t count) {
  static const std::vector<float> by_bits = [] {
    std::vector<float> table(1 << 16);
    Float16 half;
    for (float& wide : table) wide = static_cast<float>(half), ++half.bits;
    return table;
  }();
  parallel_ranges(count, 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) to[i] = by_bits[from[i].bits];
  });
}

void run_widen_weights(KernelCall& k) {
  float* wide = k.output().data<float>();
  if (k.count() == 1) return widen_halves(k[0].data<Float16>(), wide, k[0].size());
  const std::span<const float> scales = k[1].elements<float>();
  for (const int8_t *weight = k[0].data<int8_t>(), *end = weight + k[0].size(); weight != end;) {
    for (const float scale : scales) *wide++ = static_cast<float>(*weight++) * scale;
  }
}

}  // namespace

const OpDef op::quantize{"Quantize",
                         {1},
                         infer_conversion<DType::float32, DType::uint8>,
                         run_conversion<float, uint8_t, &Levels::level_of>};
const OpDef op::dequantize{"Dequantize",
                           {1},
                           infer_conversion<DType::uint8, DType::float32>,
                           run_conversion<uint8_t, float, &Levels::value_of>};
const OpDef op::widen_weights{"WidenWeights", {1, 2}, infer_widen_weights, run_widen_weights};

Levels Levels::of(const Attrs& attrs) {
  const auto scale = static_cast<float>(attrs.real("scale"));
  const int64_t zero_point = attrs.integer("zero_point");
  require(std::isnormal(scale) && scale > 0, "the scale cannot be {}", attrs.real("scale"));
  require(zero_point >= 0 && zero_point <= kHighest, "the zero point cannot be {}", zero_point);
  return {scale, static_cast<int>(zero_point)};
}

Attrs Levels::attrs() const { return {{"scale", double{scale}}, {"zero_point", int64_t{zero_point}}}; }

Val quantize(Val x, const Levels& levels) { return build(op::quantize, {x}, levels.attrs()); }
Val dequantize(Val x, const Levels& levels) { return build(op::dequantize, {x}, levels.attrs()); }

}  // namespace thaw::core
