// Teaches Thaw the op SoftShrink, which moves each number towards zero by a margin, and runs model.pbtxt.

#include <thaw/thaw.h>

#include <algorithm>
#include <iostream>

namespace {

std::vector<thaw::TensorType> infer(const std::vector<thaw::TensorType>& inputs,
                                    const thaw::Attributes& /*attributes*/) {
  if (inputs.size() != 1 || inputs[0].dtype != thaw::DType::float32) {
    throw thaw::Error(thaw::Error::Kind::bad_input, "SoftShrink takes one float32 tensor");
  }
  return inputs;
}

void run(thaw::OpCall& call) {
  const float margin = std::abs(static_cast<float>(call.attributes().get<double>("margin", 0.5)));
  std::ranges::transform(call.inputs()[0].elements<float>(), call.output().writable<float>().begin(),
                         [margin](float x) { return x - std::clamp(x, -margin, margin); });
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::cerr << "usage: " << words[0] << " model.pbtxt\n";
    return 2;
  }
  try {
    thaw::register_op("SoftShrink", {.infer = infer, .run = run});
    const std::array<float, 4> x = {-4, -1, 1, 2};
    const thaw::Outputs outputs = thaw::Model::load(words[1]).run({{"x", thaw::Tensor::view(x.data(), {4})}});
    for (const float y : outputs["y"].elements<float>()) std::cout << y << '\n';
  } catch (const thaw::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
