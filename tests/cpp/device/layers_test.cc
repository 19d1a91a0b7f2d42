#include <gmock/gmock.h>

#include "base/convert.h"
#include "device/check.h"
#include "device/module.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace thaw::core::device {
namespace {

using Names = std::set<std::string>;
using testing::Contains;
using testing::HasSubstr;

// Any layer has enough weights with this many channels. Fewer weights are never kept as float16.
constexpr int64_t kWide = kMostTrackedElements + 8;
constexpr double kHalfTolerance = 4e-3;
constexpr FusedActivation kRelu{FusedActivation::clamp, 0, INFINITY};

std::shared_ptr<Device> device_with(Libraries libraries) {
  static auto& devices = *new std::map<Libraries, std::shared_ptr<Device>>;
  std::shared_ptr<Device>& device = devices[libraries];
  const DeviceOptions options{.libraries = libraries};
  if (!device)
    device = tests_a_gpu() ? open_cuda(options) : std::make_shared<simulated::SimulatedDevice>(options);
  return device;
}

struct Maker {
  Val input(const Shape& shape) { return float_input(b, shape); }
  Val stored(const Tensor& weights) {
    return is_half ? build(op::widen_weights, {b.constant(convert(weights, DType::float16))})
                   : b.constant(weights);
  }
  Val weights(const Shape& shape) { return stored(random.floats(shape, -0.25, 0.25)); }
  Val dense(Val x, int64_t out) { return matmul(x, weights({x.shape()[-1], out})); }
  // In a half-precision model, what lies between two layers is stored as float16.
  Val from_layer(const Shape& shape) { return dense(input(shape.slice(0, -1) + Shape{kWide}), shape[-1]); }
  // Takes the letters in turn: scale, bias, residual, ReLU, ReLU6, GELU's tanh form, and another layer.
  Val finish(Val y, std::string_view steps) {
    for (const char step : steps) {
      if (step == 's') y = y * b.constant(random.floats({y.shape()[-1]}, 0.5, 2));
      if (step == 'b') y = y + b.constant(random.floats({y.shape()[-1]}));
      if (step == 'z') y = y + input(y.shape());
      if (step == 'r') y = activate(y, kRelu);
      if (step == '6') y = activate(y, {FusedActivation::clamp, 0, 6});
      if (step == 'g') y = activate(y, {FusedActivation::gelu_tanh});
      if (step == '>') y = dense(y, kWide);
    }
    return y;
  }

  Builder& b;
  bool is_half;
  Random random{7};
};

Names check_with(Libraries libraries, bool is_half, FunctionRef<Val(Maker&)> body,
                 std::vector<Tensor> inputs = {}) {
  SCOPED_TRACE(fmt::format("libraries {}, half {}", static_cast<int>(libraries), is_half));
  return check(
      [&](Builder& b) {
        Maker maker{b, is_half};
        return Vals{body(maker)};
      },
      {.inputs = std::move(inputs),
       .tolerance = is_half ? kHalfTolerance : 2e-5,
       .device = device_with(libraries)});
}

// In both precisions. `best` is the kernel for float16 when the libraries take all that they can.
void check_every_rung(std::string_view best, FunctionRef<Val(Maker&)> body) {
  for (const bool is_half : {false, true}) {
    const Names all = check_with(Libraries::all, is_half, body);
    if (is_half && !tests_a_gpu()) {
      EXPECT_THAT(all, Contains(std::string(best)));
    }
    check_with(Libraries::bare, is_half, body);
    const Names plain = check_with(Libraries::none, is_half, body);
    EXPECT_FALSE(plain.contains("product") || plain.contains("convolution") || plain.contains("attention"));
  }
}

struct ConvCase {
  std::string_view kernel;
  Shape x, filter;
  std::string_view steps;
  Window window;
  Shape transposed_to = Shape::unranked();

  Val build(Maker& m) const {
    const Val in = steps.ends_with('>') ? m.from_layer(x) : m.input(x);
    const Val w = m.weights(filter);
    const Ints to(transposed_to.begin(), transposed_to.end());
    return m.finish(to.empty() ? conv(in, w, window) : conv_transpose(in, w, m.b.ints(to), window), steps);
  }
};

Window same(const Ints& strides, const Ints& dilations = {}) {
  return {strides, dilations.empty() ? Ints(strides.size(), 1) : dilations, true, Ints(strides.size()),
          Ints(strides.size())};
}

TEST(DeviceLayers, Convolve) {
  const std::vector<ConvCase> cases{
      {"convolution", {2, 7, 6, 8}, {3, 3, 8, 16}, "sbzr>", same({1, 1})},
      {"convolution", {1, 12, 11, 3}, {7, 7, 3, 8}, "sbr>", same({2, 2})},
      {"convolution", {1, 8, 8, 8}, {3, 3, 8, 8}, ">", same({2, 2})},
      {"convolution", {1, 7, 8, 8}, {1, 1, 8, 8}, "b>", same({2, 2})},
      {"convolution", {1, 9, 8, 6}, {3, 2, 2, 9}, "bz>", {{2, 1}, {1, 3}, false, {3, 0}, {1, 4}}},
      {"convolution", {2, 11, 5}, {4, 5, 7}, "br>", same({1}, {2})},
      {"convolution", {1, 4, 5, 3, 8}, {2, 3, 2, 4, 8}, "sbr>", same({1, 2, 1})},
      {"convolution, epilogue", {1, 5, 5, 1}, {3, 3, 1, 12}, "sbz6>", same({1, 1})},
      {"convolution, epilogue", {1, 5, 5, 8}, {3, 3, 8, 5}, "sbr", same({1, 1})},
      {"convolution, epilogue", {2, 3, 4, 8}, {3, 3, 4, 8}, "sbzr>", same({2, 2}), {2, 6, 7, 4}},
      {"convolution, epilogue", {1, 4, 12}, {3, 2, 12}, "sb", same({1}, {2}), {1, 4, 4}},
      {"convolution",
       {1, 2, 2, 3, 6},
       {1, 2, 2, 3, 6},
       ">",
       {{2, 3, 1}, {1, 1, 1}, false, {0, 0, 1}, {0, 0, 0}},
       {1, 4, 7, 3, 3}},
      {"product", {2, 3, 5, 16}, {1, 1, 16, 8}, "sbzr>", same({1, 1})},
      {"product", {1, 3, 5, 6}, {1, 1, 11, 6}, "sb", same({1, 1}), {1, 3, 5, 11}},
      {"product", {5, 6}, {6, 13}, "b", Window::dense(0)},
      {"depthwise convolution", {2, 7, 6, 12}, {3, 3, 1, 12}, "sbz6>", same({2, 1}, {1, 2})},
      {"depthwise convolution", {1, 5, 5, 3}, {3, 3, 1, 12}, "sb", same({1, 1})},
      {"depthwise convolution", {1, 5, 5, 3}, {2, 3, 1, 6}, "g>", same({1, 1})},
      {"depthwise convolution", {1, 3, 3, 8}, {4, 4, 1, 8}, "sb>", same({2, 2}), {1, 6, 6, 8}},
      {"depthwise convolution", {1, 3, 2}, {3, 4, 2}, "sb", same({2}), {1, 5, 8}},
  };
  for (const ConvCase& c : cases) {
    SCOPED_TRACE(fmt::format("{} by {}", c.x, c.filter));
    check_every_rung(c.kernel, [&](Maker& m) { return c.build(m); });
  }
}

struct ProductCase {
  std::string_view kernel;
  Shape a, b;
  std::string_view steps;
  char constant = 'b';
  bool transposes_a = false, transposes_b = false;

  Val build(Maker& m) const {
    const Val left = constant == 'a' ? m.weights(a) : m.input(a);
    return m.finish(matmul(left, constant == 'b' ? m.weights(b) : m.input(b), transposes_a, transposes_b),
                    steps);
  }
};

TEST(DeviceLayers, Multiply) {
  const std::vector<ProductCase> cases{
      {"product", {2, 5, 16}, {16, 8}, "sbzr>"},
      {"product", {1, 300}, {300, 3}, "bg"},
      {"product", {3, 7}, {10, 7}, "sb", 'b', false, true},
      {"product, epilogue", {4, 8}, {8, 12}, "b6>"},
      {"product, epilogue", {2, 17, 3}, {17, 4}, "sbz>", 'b', true},
      {"product", {3, 4, 5}, {3, 5, 6}, "bz"},
      {"product", {14, 5}, {2, 3, 5, 1}, ">", 'a'},
      {"product", {2, 1, 3, 5, 4}, {4, 1, 6, 5}, "br", 0, true, true},
      {"product", {2, 3, 4, 5}, {2, 1, 5, 3}, "", 0},
      {"plain product", {3, 0}, {0, 4}, "", 0},
  };
  for (const ProductCase& c : cases) {
    SCOPED_TRACE(fmt::format("{} by {}", c.a, c.b));
    check_every_rung(c.kernel, [&](Maker& m) { return c.build(m); });
  }
}

// The layers of ResNet-50, Inception, RetinaNet and BERT, for which the libraries have their real engines.
TEST(DeviceLayers, AtFullSize) {
  if (!tests_a_gpu()) GTEST_SKIP() << "on the host it would prove nothing more";
  for (const ConvCase& c : std::vector<ConvCase>{
           {"", {1, 224, 224, 3}, {7, 7, 3, 64}, "sbr>", same({2, 2})},
           {"", {1, 56, 56, 64}, {3, 3, 64, 64}, "sbr>", same({1, 1})},
           {"", {2, 28, 28, 128}, {3, 3, 128, 128}, "sbzr>", same({2, 2})},
           {"", {1, 7, 7, 512}, {3, 3, 512, 512}, "sbr>", same({1, 1})},
           {"", {1, 14, 14, 256}, {1, 1, 256, 1024}, "sbzr>", same({1, 1})},
           {"", {1, 14, 14, 24}, {5, 5, 24, 64}, "br>", same({1, 1})},
           {"", {1, 30, 40, 256}, {3, 3, 256, 36}, "b", same({1, 1})},
           {"", {1, 28, 28, 128}, {3, 3, 4, 128}, "sbr>", same({1, 1})},
           {"", {1, 16, 16, 64}, {4, 4, 32, 64}, "sbr>", same({2, 2}), {1, 32, 32, 32}},
       }) {
    SCOPED_TRACE(fmt::format("{} by {}", c.x, c.filter));
    for (const bool is_half : {false, true})
      EXPECT_THAT(check_with(Libraries::all, is_half, [&](Maker& m) { return c.build(m); }),
                  Not(Contains(HasSubstr("plain"))));
  }
  for (const ProductCase& c : std::vector<ProductCase>{{"", {128, 768}, {768, 3072}, "bg>"},
                                                       {"", {128, 3072}, {3072, 768}, "bz>"},
                                                       {"", {1, 2048}, {2048, 1000}, "b"}}) {
    for (const bool is_half : {false, true})
      EXPECT_THAT(check_with(Libraries::all, is_half, [&](Maker& m) { return c.build(m); }),
                  Not(Contains(HasSubstr("plain"))));
  }
}

TEST(DeviceLayers, ConvolveWithAFilterThatIsFed) {
  const Names kernels = check_with(Libraries::all, false, [](Maker& m) {
    const Val x = m.input({1, 5, 4, 6});
    return m.finish(conv(x, m.input({2, 3, 3, 8}), same({1, 2})), "sbr");
  });
  EXPECT_EQ(kernels, Names{"plain convolution"});
}

TEST(DeviceLayers, ApplyEveryActivation) {
  const std::vector<float> values{-INFINITY, -100, -9, -3.5, -1, -1e-3,    0,
                                  1e-3,      0.5,  2,  7,    20, INFINITY, NAN};
  for (int kind = FusedActivation::clamp; kind <= FusedActivation::abs; ++kind) {
    SCOPED_TRACE(kind);
    const FusedActivation activation{static_cast<FusedActivation::Kind>(kind), 0.25, 3};
    const auto graph = [&] {
      return make_graph([&](Builder& b) {
        return Vals{
            activate(matmul(float_input(b, {kUnknown, 1}), b.constant(Tensor::of<float>({1, 2}, {1, 0.5}))),
                     activation)};
      });
    };
    const Tensor x = Tensor::of({std::ssize(values), 1}, values);
    const Tensor got = on_device(graph())->run({x}, {})[0], wanted = run_plainly(*graph(), {x})[0];
    for (int64_t row = 0; row < x.size(); ++row) {
      const bool underflows = std::abs(wanted.data<float>()[2 * row + 1]) < 1e-30;
      EXPECT_TRUE(underflows ? std::abs(got.data<float>()[2 * row + 1]) < 1e-30
                             : bool(agree(got.row(row), wanted.row(row))))
          << values[row];
    }
  }
}

TEST(DeviceLayers, KeepNanThroughReluInFloat32) {
  Tensor x = Random(3).floats({1, 9, 9, 8});
  x.data<float>()[100] = NAN;
  for (const int64_t taps : {1, 3}) {
    check_with(Libraries::all, false,
               [&](Maker& m) {
                 return m.finish(conv(m.input(x.shape()), m.weights({taps, taps, 8, 8}), same({1, 1})), "br");
               },
               {x});
  }
}

TEST(DeviceLayers, StayInFloat32WhereTheScaleWouldSpoilFloat16) {
  for (const double scale : {1e-8, 1e6}) {
    check_with(Libraries::all, true, [&](Maker& m) {
      return conv(m.input({1, 4, 4, 8}), m.weights({3, 3, 8, 8}), same({1, 1})) * scale;
    });
  }
}

TEST(DeviceLayers, StoreFloat16BetweenTheLayersOfAHalfPrecisionModel) {
  const auto error_of = [](bool is_half) {
    const auto graph = [&] {
      return make_graph([&](Builder& b) {
        Maker m{b, is_half};
        return Vals{m.finish(m.from_layer({8, 16}), "br>")};
      });
    };
    const Tensor x = Random(1).floats({8, kWide});
    return !agree(on_device(graph())->run({x}, {})[0], run_plainly(*graph(), {x})[0]);
  };
  EXPECT_FALSE(error_of(false));
  EXPECT_TRUE(error_of(true));
}

struct AttentionCase {
  std::string_view kernel;
  Shape q, k, v;  // with the heads after the positions, if there are four axes
  Shape mask = Shape::unranked();
  bool fills = false;
  double scale = 0.25;

  Val build(Maker& m) const {
    const auto heads = [](Val x) { return x.shape().rank() == 4 ? transpose(x, {0, 2, 1, 3}) : x; };
    const Val queries = heads(m.from_layer(q)), keys = heads(m.from_layer(k)),
              values = heads(m.from_layer(v));
    Val masks;
    if (mask.has_rank()) {
      // The first row is hidden altogether, which makes its weights equal.
      constexpr float kHidden = -1e9;
      Tensor numbers = m.random.floats(mask);
      for (int64_t i = 0; float& number : numbers.elements<float>()) {
        if (i++ < mask[-1] || number < -0.5) number = fills ? 0 : kHidden;
      }
      if (fills) {
        const Attrs attrs{{"scale", scale},
                          {"fill", double{kHidden}},
                          {"orders", Ints{0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 2, 1, 3}}};
        return m.finish(m.b.add(op::attention, {queries, keys, values, m.b.constant(numbers)}, attrs), ">");
      }
      masks = m.b.constant(numbers);
    }
    const Val scores = matmul(queries, keys, false, true) * scale;
    return m.finish(heads(matmul(softmax(mask.has_rank() ? scores + masks : scores), values)), ">");
  }
};

TEST(DeviceLayers, Attend) {
  const std::vector<AttentionCase> cases{
      {"attention", {1, 128, 2, 8}, {1, 130, 2, 8}, {1, 130, 2, 8}},
      {"attention by products", {2, 5, 3, 8}, {2, 7, 3, 8}, {2, 7, 3, 4}, {2, 1, 1, 7}},
      {"attention by products", {2, 6, 3, 5}, {2, 6, 1, 5}, {2, 6, 1, 3}, {6, 6}, true},
      {"attention by products", {1, 1, 4}, {1, 1100, 4}, {3, 1100, 2}, {2, 1100}},
      {"attention by products", {3, 4}, {2, 4}, {2, 5}},
  };
  for (const AttentionCase& c : cases) {
    SCOPED_TRACE(fmt::format("{} on {}", c.q, c.k));
    check_every_rung(c.kernel, [&](Maker& m) { return c.build(m); });
  }
  if (!tests_a_gpu()) return;
  for (const Shape& mask : {Shape::unranked(), Shape{2, 1, 1, 197}}) {
    const Shape heads{2, 197, 12, 64};
    // With larger scores, rounding the operands to float16 would alone pass the tolerance.
    const AttentionCase large{"", heads, heads, heads, mask, false, 1.0 / 32};
    check_with(Libraries::all, true, [&](Maker& m) { return large.build(m); });
  }
}

TEST(DeviceLayers, RunAnInt8Model) {
  const Levels levels{0.25, 100};
  const Tensor x = Tensor::of<float>({2, 4}, {-30, -0.125, 0.125, 0.375, 1.3, 50, NAN, INFINITY});
  const Names kernels = check(
      [&](Builder& b) {
        const Val bytes = quantize(float_input(b, {2, 4}), levels);
        const Val weights =
            build(op::widen_weights, {b.constant(convert(Random(2).floats({4, 20}, -127, 127), DType::int8)),
                                      b.constant(Tensor::of({20}, std::vector<float>(20, 0x1p-8F)))});
        return Vals{bytes, quantize(activate(matmul(dequantize(bytes, levels), weights), kRelu), levels)};
      },
      {.inputs = {x}});
  EXPECT_EQ(kernels, (Names{"requantize", "product"}));
}

}  // namespace
}  // namespace thaw::core::device
