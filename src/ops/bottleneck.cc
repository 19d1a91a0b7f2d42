#include "ops/bottleneck.h"

#include "ops/fused.h"
#include "ops/window.h"

namespace thaw::core {
namespace {

std::string prefix_of(int stage) { return fmt::format("{}.", stage); }

// Only a rewrite makes this op, from valid nodes whose shapes are all known.
void infer_bottleneck(Infer& in) {
  in.result(in.common_dtype(0, in.count()),
            Bottleneck::shapes(in.attrs, [&](int i) { return in.shape(i); }).back());
}

void run_bottleneck(KernelCall& k) {
  Tensor x = k[0];
  for (int stage = 0; stage < Bottleneck::kStages; ++stage) {
    std::vector<Tensor> operands{x};
    const int end = stage + 1 < Bottleneck::kStages ? Bottleneck::filter(stage + 1) : k.count();
    for (int i = Bottleneck::filter(stage); i < end; ++i) operands.push_back(k[i]);
    x = evaluate(op::fused_conv, Bottleneck::stage_attrs(k.attrs, stage), std::move(operands)).front();
  }
  k.set_output(0, x);
}

}  // namespace

const OpDef op::fused_bottleneck{
    "FusedBottleneck", {Bottleneck::kResidual, Bottleneck::kResidual + 1}, infer_bottleneck, run_bottleneck};

Attrs Bottleneck::stage_attrs(const Attrs& attrs, int stage) {
  const std::string prefix = prefix_of(stage);
  Attrs own;
  for (const auto& [name, value] : attrs.entries()) {
    if (name.starts_with(prefix)) own.set(name.substr(prefix.size()), value);
  }
  return own;
}

std::vector<Shape> Bottleneck::shapes(const Attrs& attrs, FunctionRef<Shape(int)> shape_of) {
  std::vector<Shape> shapes{shape_of(0)};
  for (int stage = 0; stage < kStages; ++stage) {
    const Shape taps = shape_of(filter(stage));
    shapes.push_back(
        Window::of(stage_attrs(attrs, stage)).output_shape(shapes.back(), taps.dims(), taps[-1]));
  }
  return shapes;
}

Val fused_bottleneck(Builder& builder, const std::array<const Node*, Bottleneck::kStages>& stages) {
  Vals inputs{Val(builder, stages.front()->input(0))};
  Attrs attrs;
  for (int i = 0; i < Bottleneck::kStages; ++i) {
    for (Value* operand : std::span(stages[i]->inputs()).subspan(1)) inputs.emplace_back(builder, operand);
    for (const auto& [name, value] : stages[i]->attrs().entries()) attrs.set(prefix_of(i) + name, value);
  }
  return builder.add(op::fused_bottleneck, inputs, std::move(attrs));
}

}  // namespace thaw::core
