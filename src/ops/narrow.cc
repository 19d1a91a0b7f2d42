#include "ops/narrow.h"

#include "base/convert.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/fused.h"
#include "ops/layout.h"
#include "ops/pool.h"
#include "ops/quantize.h"

namespace thaw::core {
namespace {

using Operands = NarrowOperands;

bool is_transposed(const Attrs& attrs) { return attrs.get_or("transposed", false); }

Shape convolved_shape(const Infer& in) {
  const Shape& x = in.shape(0);
  const Shape filter = narrow_filter_shape(in.attrs, in.shape(Operands::kFilter));
  const bool is_product = Window::of(in.attrs).rank() == 0;
  const Type input{DType::float32, is_product ? Shape{kUnknown, x[-1]} : x};
  const Type weights{DType::float32, filter};
  const std::array<const Type*, 2> operands{&input, &weights};
  Infer plain(in.attrs, operands);
  op::conv.infer(plain);
  if (!is_product) return plain.results[0].shape;
  return x.has_rank() ? x.slice(0, -1) + Shape{filter[-1]} : x;
}

void infer_narrow_conv(Infer& in, DType input, DType filter, DType result) {
  require(in.dtype(0) == input && in.dtype(Operands::kFilter) == filter, "the factors should be {} and {}",
          input, filter);
  const Shape shape = convolved_shape(in);
  for (int i = Operands::kScale; i < in.count(); ++i) {
    const Shape wanted = i == Operands::kResidual ? shape : Shape{shape[-1]};
    require(compatible(in.shape(i), wanted), "the shapes {} and {} do not fit", shape, in.shape(i));
  }
  in.result(result, shape);
}

Tensor compute(Binary function, const Tensor& a, double b) {
  return evaluate(op::binary, {{"function", to_string(function)}}, {a, Tensor::of_number(b, a.dtype())})[0];
}

Tensor convolve(const KernelCall& k, const Tensor& x, const Tensor& filter) {
  const Window window = Window::of(k.attrs);
  const Tensor rows = window.rank() == 0 ? x.reshaped({x.size() / x.dim(-1), x.dim(-1)}) : x;
  return convert(conv(rows, filter, window), DType::float32);
}

// By FusedConv's own kernel, with a filter that hands each channel on.
Tensor finish(const KernelCall& k, const Tensor& sums) {
  const int64_t channels = sums.dim(-1);
  const Shape rows{sums.size() / channels, channels};
  std::vector<Tensor> operands{sums.reshaped(rows),
                               Tensor::of({1, channels}, std::vector<float>(channels, 1)),
                               k[Operands::kScale], k[Operands::kBias]};
  if (k.count() > Operands::kResidual) {
    const Tensor residual = convert(k[Operands::kResidual], DType::float32).reshaped(rows);
    operands.push_back(compute(Binary::mul, residual, k.attrs.get_or("residual_scale", 1.0)));
  }
  Attrs attrs = Window::dense(0).attrs();
  FusedActivation::of(k.attrs).write_to(attrs);
  return evaluate(op::fused_conv, attrs, operands)[0];
}

void set_result(KernelCall& k, Tensor floats) {
  if (k.output_type().dtype == DType::uint8) floats = evaluate(op::quantize, Levels().attrs(), {floats})[0];
  k.set_output(0, floats.reshaped(k.output_type().shape));
}

void run_int8_conv(KernelCall& k) {
  const auto zero_point = static_cast<double>(k.attrs.integer("zero_point"));
  const Tensor x = compute(Binary::sub, convert(k[0], DType::int32), zero_point);
  set_result(k, finish(k, convolve(k, x, convert(k[Operands::kFilter], DType::int32))));
}

void run_half_conv(KernelCall& k) {
  Tensor filter = convert(k[Operands::kFilter], DType::float32);
  if (is_transposed(k.attrs)) filter = evaluate(op::transpose, {}, {filter, Tensor::of_ints(Ints{1, 0})})[0];
  set_result(k, finish(k, convolve(k, k[0], filter)));
}

}  // namespace

const OpDef op::int8_conv{
    "Int8Conv",
    {4, 5},
    [](Infer& in) { infer_narrow_conv(in, DType::uint8, DType::int8, in.attrs.dtype("dtype")); },
    run_int8_conv};

const OpDef op::half_conv{
    "HalfConv",
    {4, 5},
    [](Infer& in) { infer_narrow_conv(in, DType::float32, DType::float16, DType::float32); },
    run_half_conv};

const OpDef op::int8_pool{
    "Int8Pool",
    {1},
    [](Infer& in) { in.result(DType::uint8, pooled_shape(in)); },
    [](KernelCall& k) { set_result(k, evaluate(op::pool, k.attrs, {convert(k[0], DType::float32)})[0]); }};

Shape narrow_filter_shape(const Attrs& attrs, const Shape& stored) {
  return is_transposed(attrs) ? Shape{stored[1], stored[0]} : stored;
}

}  // namespace thaw::core
