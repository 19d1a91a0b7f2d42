#include "tools/profile.h"

#include "base/parallel.h"
#include "base/text.h"
#include "cpu/kernels/peak.h"
#include "ops/attention.h"
#include "ops/bottleneck.h"
#include "ops/candidates.h"
#include "ops/fused.h"
#include "ops/narrow.h"
#include "ops/recurrence.h"
#include "ops/scaled_conv.h"
#include "tools/table.h"

namespace thaw::core {
namespace {

constexpr size_t kOperandsShown = 2;

double product_flops(int64_t a, int64_t b) { return 2 * static_cast<double>(a) * static_cast<double>(b); }
double conv_flops(const Shape& pixels, const Tensor& filter) {
  return product_flops(pixels.slice(0, -1).size(), filter.size());
}

double recurrence_flops(const Attrs& attrs, std::span<Tensor* const> inputs) {
  double flops = 0;
  for (const RecurrentCell& cell : read_recurrent_cells(attrs)) {
    const int64_t rows = inputs[RecurrentCell::kCount]->to_int() * inputs[RecurrentCell::kFirstState]->dim(0);
    for (const FormulaStep& step : cell.steps) {
      if (step.kind == FormulaStep::product || step.kind == FormulaStep::joined_product)
        flops += product_flops(rows, inputs[cell.steps[step.arguments[1]].index]->size());
    }
    inputs = inputs.subspan(cell.operand_count);
  }
  return flops;
}

double on_demand_flops(const Attrs& attrs, std::span<Tensor* const> inputs, const Shape& map) {
  const std::vector<uint8_t> wanted = Demand::of(attrs).wanted_pixels(*inputs[Demand::kRowsOperand], map);
  return product_flops(map[0] * (std::ssize(wanted) - std::ranges::count(wanted, 0)), inputs[1]->size());
}

// The multiplications and additions of the plain algorithm, whichever the kernel uses.
double count_flops(const Node& node, std::span<Tensor* const> inputs, std::span<Tensor* const> outputs) {
  if (node.is(op::fused_bottleneck)) {
    const std::vector<Shape> shapes =
        Bottleneck::shapes(node.attrs(), [&](int i) { return inputs[i]->shape(); });
    double flops = 0;
    for (int i = 0; i < Bottleneck::kStages; ++i)
      flops += conv_flops(shapes[i + 1], *inputs[Bottleneck::filter(i)]);
    return flops;
  }
  if (node.is(op::int8_conv) || node.is(op::half_conv)) return conv_flops(outputs[0]->shape(), *inputs[1]);
  if (node.is(op::scaled_conv)) return conv_flops(outputs[0]->shape(), *inputs[ScaledConv::filter]);
  if (node.is(op::conv_on_demand)) return on_demand_flops(node.attrs(), inputs, outputs[0]->shape());
  if (node.is(op::recurrence)) return recurrence_flops(node.attrs(), inputs);
  if (node.is(op::attention)) {
    const int64_t keys = inputs[2]->dim(attention_order(node.attrs(), 2).rbegin()[1]);
    return product_flops(outputs[0]->shape().slice(0, -1).size() * keys,
                         inputs[0]->dim(-1) + inputs[2]->dim(-1));
  }
  const Fusion* fusion = Fusion::of(node.op());
  if (fusion == nullptr) return 0;
  const Tensor& x = *inputs[0];
  if (fusion->fused == &op::fused_conv) return conv_flops(outputs[0]->shape(), *inputs[1]);
  if (fusion->fused == &op::fused_conv_transpose) return conv_flops(x.shape(), *inputs[1]);
  return product_flops(outputs[0]->size(), x.dim(node.attrs().flag("transpose_a") ? -2 : -1));
}

std::vector<Shape> shapes_of(std::span<Tensor* const> tensors) {
  std::vector<Shape> shapes;
  for (const Tensor* tensor : tensors) shapes.push_back(tensor->shape());
  return shapes;
}

std::string show_shapes(const std::vector<Shape>& shapes) {
  Strings shown;
  for (const Shape& shape : std::span(shapes).first(std::min(shapes.size(), kOperandsShown))) {
    shown.push_back(shape.rank() == 0 ? "scalar" : join(shape.dims(), "x"));
  }
  return join(shown, " ");
}

Strings figures(const LayerProfile& layer, double all_seconds) {
  return {fmt::format("{:.3f}", 1e3 * layer.seconds),
          fmt::format("{:.1f}%", 100 * layer.seconds / all_seconds),
          layer.flops > 0 ? fmt::format("{:.1f}", layer.flops / layer.seconds / 1e9) : "",
          layer.flops > 0 ? fmt::format("{:.0f}%", 100 * layer.share_of_peak()) : "",
          fmt::format("{:g}", layer.calls),
          layer.op,
          layer.kernel};
}

// The slowest first.
std::vector<LayerProfile> sums_by_kernel(const std::vector<LayerProfile>& layers) {
  std::vector<LayerProfile> sums;
  for (const LayerProfile& layer : layers) {
    auto sum = std::ranges::find_if(sums, [&](const LayerProfile& other) {
      return other.op == layer.op && other.kernel == layer.kernel;
    });
    if (sum == sums.end())
      sum = sums.insert(sum, {.op = layer.op, .kernel = layer.kernel, .peak = layer.peak});
    sum->calls += layer.calls;
    sum->seconds += layer.seconds;
    sum->flops += layer.flops;
  }
  std::ranges::sort(sums, std::greater(), &LayerProfile::seconds);
  return sums;
}

}  // namespace

void Profiler::on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
                       std::span<Tensor* const> outputs, double seconds) {
  const auto [position, is_new] = positions_.emplace(&node, totals_.size());
  if (is_new) {
    totals_.push_back({node.sources, std::string(node.op().name), std::string(kernel), shapes_of(inputs),
                       shapes_of(outputs)});
    totals_.back().node = &node;
    threads_ = std::max(threads_, parallel_threads());
  }
  LayerProfile& total = totals_[position->second];
  total.calls += 1;
  total.seconds += seconds;
  total.flops += count_flops(node, inputs, outputs);
}

std::vector<LayerProfile> Profiler::layers(int64_t runs) const {
  std::vector<LayerProfile> means = totals_;
  const double peak = cpu::measure_peak_flops(threads_);
  for (LayerProfile& layer : means) {
    layer.peak = peak;
    for (double* figure : {&layer.calls, &layer.seconds, &layer.flops}) *figure /= static_cast<double>(runs);
  }
  return means;
}

double total_seconds(const std::vector<LayerProfile>& layers) {
  double total = 0;
  for (const LayerProfile& layer : layers) total += layer.seconds;
  return total;
}

std::string to_string(const std::vector<LayerProfile>& layers) {
  const double all_seconds = total_seconds(layers);
  Table by_layer(">>>>><<<<<");
  by_layer.add({"ms", "share", "GFLOP/s", "of peak", "calls", "op", "kernel", "inputs", "outputs", "source"});
  for (const LayerProfile& layer : layers) {
    std::string source = layer.sources.empty() ? "" : printable(layer.sources[0]);
    if (layer.sources.size() > 1) source += fmt::format(" +{}", layer.sources.size() - 1);
    Strings row = figures(layer, all_seconds);
    row.insert(row.end(), {show_shapes(layer.input_shapes), show_shapes(layer.output_shapes), source});
    by_layer.add(std::move(row));
  }
  Table by_kernel(">>>>><<");
  by_kernel.add({"ms", "share", "GFLOP/s", "of peak", "calls", "op", "kernel"});
  for (const LayerProfile& sum : sums_by_kernel(layers)) by_kernel.add(figures(sum, all_seconds));
  return fmt::format("by layer\n{}\nby kernel\n{}\nmeasured peak: {:.1f} GFLOP/s in float32\n",
                     by_layer.text("  "), by_kernel.text("  "), layers.empty() ? 0 : layers[0].peak / 1e9);
}

}  // namespace thaw::core
