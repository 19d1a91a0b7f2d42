#include "device/choosers/layers.h"

#include <cmath>

#include "base/convert.h"
#include "base/parallel.h"
#include "device/choosers/tables.h"
#include "device/narrow_weights.h"
#include "ops/half_range.h"
#include "ops/layout.h"
#include "ops/quantize.h"

namespace thaw::core::device {
namespace {

bool is_float32(const Node& node) { return node.output()->type.dtype == DType::float32; }

// After a huge scale or bias, the result would not fit in float16 as the sums do.
bool is_half_layer(const Node& node) {
  constexpr float kLargest = 1 << 14;
  if (!node.attrs().has(kHalfWeights)) return false;
  const Fusion& fusion = *Fusion::of(node.op());
  const auto is_moderate = [&](int i) {
    return std::ranges::all_of(node.input(i)->type.value.elements<float>(),
                               [](float x) { return std::abs(x) <= kLargest; });
  };
  return node.is(*fusion.core) || (is_moderate(fusion.scale()) && is_moderate(fusion.bias()));
}

Tensor scaled(const Tensor& matrix, const Tensor& scale, const Layer::ChannelOf& channel) {
  Tensor result = Tensor::allocate(DType::float32, matrix.shape());
  const int64_t columns = matrix.dim(1);
  const float* from = matrix.data<float>();
  const float* factors = scale.data<float>();
  float* to = result.data<float>();
  parallel_ranges(matrix.dim(0), columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t i = 0; i < columns; ++i)
        to[row * columns + i] = from[row * columns + i] * factors[channel ? channel(row, i) : i];
    }
  });
  return result;
}

Tensor narrowed(const Tensor& floats) {
  Tensor halves = Tensor::allocate(DType::float16, floats.shape());
  parallel_ranges(floats.size(), 8, [&](int64_t begin, int64_t end) {
    Tensor part = halves.subrange(begin, {end - begin});
    convert_into(floats.subrange(begin, {end - begin}), part);
  });
  return halves;
}

// The buffers of a library's routine.
void launch_library(Call& call, const RoutinePtr& routine, const Tensor& arranged, DType factors,
                    const Tensor& y, const Tensor& bias = {}, const Tensor& residual = {}) {
  call.lane.launch(routine,
                   {arranged ? arranged : call.as(1, factors), call.as(0, factors), bias, residual, y});
}

DeviceKernel choose_requantize(const Site& site) {
  if (!is_indexable(site)) return {};
  const Levels levels = Levels::of(site.node.attrs());
  const kernels::Requantize kernel{*element_of(site.inputs[0].dtype), *element_of(site.outputs[0].dtype),
                                   levels.scale, static_cast<float>(levels.zero_point)};
  return {"requantize", [routine = site.device.make(Launch(kernel, site.shape(0).size()))](Call& call) {
            call.lane.launch(routine, {call[0], call.output()});
          }};
}

}  // namespace

Layer::Layer(const Site& site) : site(site), fusion(*Fusion::of(site.node.op())) {}

bool Layer::is_scaled() const {
  return is_fused() &&
         std::ranges::any_of(site.value(fusion.scale()).elements<float>(), [](float x) { return x != 1; });
}

Tensor Layer::arrange(int64_t rows, bool transposes, const ChannelOf& channel) const {
  const bool is_half = is_half_layer(site.node);
  const bool folds = is_scaled();
  std::vector<Tensor> sources{*weights()};
  if (folds) sources.push_back(site.value(fusion.scale()));
  const std::string layout = fmt::format("{} {} {} {}", fusion.core->name, rows, transposes, is_half);
  return site.weights.get(sources, layout, [&] {
    Tensor matrix = weights()->reshaped({rows, weights()->size() / rows});
    if (folds) matrix = scaled(matrix, sources[1], channel);
    const std::vector<float> gains(channel ? 0 : matrix.dim(1), 1);
    if (is_half && !(folds && is_spoiled_by_half(matrix, gains))) matrix = narrowed(matrix);
    return transposes ? evaluate(op::transpose, {}, {matrix, Tensor::of_ints(Ints{1, 0})}).front() : matrix;
  });
}

// The libraries' GELU is the tanh form, with a tanh that is only good enough for float16.
std::optional<Epilogue> Layer::epilogue(DType factors) const {
  const FusedActivation activation = FusedActivation::of(site.node.attrs());
  Epilogue all{is_fused(), has_residual()};
  if (activation.kind == FusedActivation::clamp && activation.a == 0 && activation.b == INFINITY) {
    all.activation = Epilogue::relu;
  } else if (activation.kind == FusedActivation::gelu_tanh && factors == DType::float16) {
    all.activation = Epilogue::gelu_tanh;
  } else if (activation.kind != FusedActivation::none) {
    return std::nullopt;
  }
  return all;
}

DeviceKernel Layer::with_epilogue(std::string_view name, const Tensor& arranged, DType factors,
                                  RoutinePtr routine) const {
  return {name, [arranged, factors, routine = std::move(routine), bias = is_fused() ? fusion.bias() : 0,
                 residual = has_residual() ? fusion.residual() : 0](Call& call) {
            const Tensor y = call.output();
            const auto operand = [&](int i) { return i > 0 ? call.as(i, y.dtype()) : Tensor(); };
            launch_library(call, routine, arranged, factors, y, operand(bias), operand(residual));
          }};
}

DeviceKernel Layer::by_library(const Tensor& arranged, std::array<std::string_view, 2> names,
                               Make make) const {
  const Type& y = site.outputs[0];
  const DType factors = arranged                   ? arranged.dtype()
                        : is_half_layer(site.node) ? DType::float16
                                                   : DType::float32;
  const bool awaits_scale = !arranged && is_scaled();
  const DType result = factors == DType::float32 || awaits_scale ? DType::float32 : y.dtype;
  if (const std::optional<Epilogue> all = epilogue(factors); all && result == y.dtype && !awaits_scale) {
    if (RoutinePtr routine = make(factors, result, *all))
      return with_epilogue(names[0], arranged, factors, routine);
  }

  DType sums = result;
  RoutinePtr bare = make(factors, sums, {});
  if (!bare && sums != factors) bare = make(factors, sums = factors, {});
  if (!bare) return {};
  const bool is_packed = y.shape[-1] % 4 == 0;
  const kernels::FinishLayer last{{*element_of(sums), is_packed}, finishing(awaits_scale, is_packed)};
  return {names[1],
          [arranged, factors, sums, bare,
           finish = finisher({last, y.shape.size() / (is_packed ? 4 : 1)}, last.finishing)](Call& call) {
            const Tensor y = call.output();
            const Tensor unfinished = sums == y.dtype() ? y : call.lane.allocate(sums, y.shape());
            launch_library(call, bare, arranged, factors, unfinished);
            finish(call, {}, unfinished);
          }};
}

kernels::Finishing Layer::finishing(bool applies_scale, bool is_packed) const {
  const Type& y = site.outputs[0];
  return {applies_scale && is_scaled(),
          is_fused(),
          has_residual(),
          {*element_of(has_residual() ? site.inputs[fusion.residual()].dtype : y.dtype), is_packed},
          {*element_of(y.dtype), is_packed},
          kernels::Divisor(y.shape[-1] / (is_packed ? 4 : 1)),
          activation_for(FusedActivation::of(site.node.attrs()))};
}

Layer::Finisher Layer::finisher(const Launch& launch, const kernels::Finishing& finishing) const {
  return [routine = site.device.make(launch), finishing, fusion = fusion](Call& call, const Tensor& filter,
                                                                          const Tensor& x) {
    call.lane.launch(routine,
                     {filter, x, finishing.has_scale ? call.as(fusion.scale(), DType::float32) : Tensor(),
                      finishing.has_bias ? call.as(fusion.bias(), DType::float32) : Tensor(),
                      finishing.has_residual ? call[fusion.residual()] : Tensor(), call.output()});
  };
}

DeviceOps layer_rows(const OpDef& core, DeviceKernel (*choose)(const Site&), uint64_t on_host) {
  DeviceOps rows;
  for (const OpDef* op : {&core, Fusion::of(core)->fused}) {
    rows.push_back({op, is_half_layer, choose, on_host, Halves::multiplies, true});
    rows.push_back({op, is_float32, choose, on_host, Halves::never, true});
  }
  return rows;
}

Layout dense_layout(const Shape& shape) {
  const PerAxis strides = row_major_strides(shape);
  return {Ints(shape.begin(), shape.end()), Ints(strides.begin(), strides.begin() + shape.rank())};
}

// An int8 model computes in float32 between these.
DeviceOps quantize_ops() {
  return {{&op::quantize, nullptr, choose_requantize}, {&op::dequantize, nullptr, choose_requantize}};
}

}  // namespace thaw::core::device
