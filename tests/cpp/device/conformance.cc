#include "device/conformance.h"

#include "device/chooser.h"
#include "ir/print.h"

namespace thaw::core::device {
namespace {

Vals add_node(Builder& builder, const Case& node) {
  Vals operands;
  for (const Tensor& operand : node.operands) {
    operands.push_back(operands.size() < node.fed ? builder.parameter({operand.dtype(), operand.shape()})
                                                  : builder.constant(operand));
  }
  return builder.add_all(node.op, operands, node.attrs);
}

std::string describe(const Case& node) {
  std::string text(node.op.name);
  for (const Tensor& operand : node.operands) text += " " + to_string(operand);
  for (const Attrs::Entry& entry : node.attrs.entries()) text += ", " + show_attribute(entry);
  return text;
}

// Gives a kernel the types that its site names, whatever the executor would choose.
class DirectCall final : public Call {
 public:
  DirectCall(Lane& lane, const Case& node, const Site& site) : Call(lane), node_(node), site_(site) {}

  Tensor operator[](size_t i) override { return as(i, site_.inputs[i].dtype); }
  Tensor as(size_t i, DType dtype) override { return lane.upload(convert(node_.operands[i], dtype)); }
  Tensor output(size_t i) override { return output(i, site_.outputs[i].shape); }
  Tensor output(size_t i, const Shape& shape) override {
    return result ? result : result = lane.allocate(site_.outputs[i].dtype, shape);
  }
  void set_output(size_t /*i*/, Tensor tensor) override { result = tensor; }
  Tensor fault(std::string_view /*message*/) override {
    return lane.fault([] { return "a fault"; });
  }

  Tensor result;

 private:
  const Case& node_;
  const Site& site_;
};

}  // namespace

std::string conform(const Case& node, double tolerance) {
  SCOPED_TRACE(describe(node));
  const std::set<std::string> kernels =
      check([&](Builder& builder) { return add_node(builder, node); },
            {.inputs = {node.operands.begin(), node.operands.begin() + static_cast<int>(node.fed)},
             .tolerance = tolerance});
  return kernels.empty() ? "" : *kernels.begin();
}

void conform_in_halves(const Case& node, bool reads_halves, bool writes_halves) {
  SCOPED_TRACE(describe(node));
  const auto graph = make_graph([&](Builder& builder) { return add_node(builder, node); });
  const Node& built = *graph->last();
  std::vector<Tensor> rounded = node.operands;
  std::vector<Type> inputs, outputs{built.output()->type};
  for (Tensor& operand : rounded) {
    const bool is_half = reads_halves && inputs.size() < node.fed && operand.dtype() == DType::float32;
    inputs.push_back({is_half ? DType::float16 : operand.dtype(), operand.shape(),
                      inputs.size() < node.fed ? Tensor() : operand});
    operand = convert(convert(operand, inputs.back().dtype), operand.dtype());
  }
  if (writes_halves) outputs[0].dtype = DType::float16;
  Context context(test_device());
  context.with_lane([&](Lane& lane) {
    const Site site{built, inputs, outputs, context.device(), context.weights()};
    DirectCall call(lane, node, site);
    find_device_op(built)->choose(site).run(call);
    EXPECT_TRUE(agree(convert(lane.download(call.result), DType::float32),
                      evaluate(node.op, node.attrs, rounded)[0], writes_halves ? 5e-4 : 2e-6));
  });
}

Tensor whole(Random& random, DType dtype, const Shape& shape, int least, int most) {
  Tensor numbers = random.floats(shape, static_cast<float>(least), static_cast<float>(most) + 0.99F);
  for (float *at = numbers.data<float>(), *end = at + numbers.size(); at < end; ++at) *at = std::floor(*at);
  return convert(convert(numbers, DType::int32), dtype);
}

Tensor spiked(Random& random, Tensor floats, int spacing) {
  for (int64_t i = random.between(0, spacing); i < floats.size(); i += random.between(1, 2 * spacing))
    floats.data<float>()[i] = random.pick({NAN, INFINITY, -INFINITY, 0.0F, -0.0F});
  return floats;
}

}  // namespace thaw::core::device
