// The kernels of reduced precision against their ops' reference kernels; those of int8 bit for bit.
#include "ops/narrow.h"

#include "base/convert.h"
#include "cpu/every_target.h"
#include "cpu/kernels/simd/narrow.h"
#include "ops/fused.h"
#include "ops/quantize.h"
#include "ops/window.h"

namespace thaw::core {
namespace {

class Narrow : public EveryTarget {
 protected:
  ~Narrow() override { cpu::simd::allow_dot_products(true); }

  struct Sweep {
    Window window;
    Shape taps;
    Shape pixels;
  };

  Sweep random_sweep(int rank) {
    Sweep sweep{Window::dense(rank), {}, {random_.between(1, rank == 0 ? 30 : 2)}};
    sweep.window.is_same = random_.flip();
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t size = random_.between(1, 5 - rank);
      sweep.window.strides[axis] = random_.pick({1, 1, 2, 3});
      sweep.window.dilations[axis] = random_.pick({1, 1, 2});
      if (!sweep.window.is_same) {
        sweep.window.pads_before[axis] = random_.between(0, size - 1);
        sweep.window.pads_after[axis] = random_.between(0, size - 1);
      }
      sweep.taps.push_back(size);
      sweep.pixels.push_back((size - 1) * sweep.window.dilations[axis] +
                             random_.between(1, 36 / (rank * rank)));
    }
    return sweep;
  }

  Tensor levels(const Shape& shape) { return convert(random_.floats(shape, 0, 256), DType::uint8); }
  Tensor weights(const Shape& shape) { return convert(random_.floats(shape, -128.9F, 127.9F), DType::int8); }

  // The first operand is a parameter, and the others are constants.
  void check_op(const OpDef& op, const Attrs& attrs, const std::vector<Tensor>& operands,
                bool is_exact = true) {
    const Tensor expected = evaluate(op, attrs, operands)[0];
    const std::unique_ptr<Graph> graph = make_graph([&](Builder& builder) {
      Vals inputs{builder.parameter({operands[0].dtype(), operands[0].shape()})};
      for (size_t i = 1; i < operands.size(); ++i) inputs.push_back(builder.constant(operands[i]));
      return Vals{build(op, inputs, attrs)};
    });
    const std::vector<Tensor> feeds{operands[0]};
    for (const bool allows : {true, false}) {
      cpu::simd::allow_dot_products(allows);
      for_each_target([&] {
        const Tensor got = run_guarded(*graph, feeds, expected, Guard::after, {.observer = &names_});
        EXPECT_TRUE(agree(got, expected, is_exact ? 0 : 2e-5)) << cpu_instruction_set() << to_string(*graph);
        EXPECT_TRUE(
            identical(run_guarded(*graph, feeds, expected, Guard::before, {.threads = &threads_}), got))
            << to_string(*graph);
      });
    }
  }

  void check_int8_conv(const Window& window, const Tensor& x, const Tensor& filter) {
    const int64_t channels = filter.dim(-1);
    const float size = 0.02F / std::sqrt(static_cast<float>(filter.size()) / static_cast<float>(channels));
    std::vector<Tensor> operands{x, filter, random_.floats({channels}, -size, size),
                                 random_.floats({channels}, 0, 200)};
    const Shape shape = window.output_shape(x.shape(), filter.shape().dims(), channels);
    if (random_.flip()) operands.push_back(random_.flip() ? levels(shape) : random_.floats(shape, -50, 50));
    Attrs attrs = window.attrs();
    attrs.set("zero_point", random_.pick<int64_t>({0, 3, 128, 255}));
    attrs.set("dtype", random_.pick({DType::uint8, DType::float32}));
    if (operands.back().dtype() == DType::uint8) attrs.set("residual_scale", 0.3);
    FusedActivation{FusedActivation::clamp, random_.pick({0.0, 7.0}), random_.pick({255.0, 180.0})}.write_to(
        attrs);
    check_op(op::int8_conv, attrs, operands);
  }

  struct KernelNames : core::Observer, std::set<std::string_view> {
    void on_node(const Node& /*node*/, std::string_view kernel, std::span<Tensor* const> /*inputs*/,
                 std::span<Tensor* const> /*outputs*/, double /*seconds*/) override {
      insert(kernel);
    }
  } names_;
  ThreadPool threads_{3};
};

TEST_F(Narrow, Int8Convolution) {
  for (int i = 0; i < 80; ++i) {
    const Sweep s = random_sweep(random_.pick({0, 1, 2, 2, 3}));
    const int64_t groups = random_.pick({1, 1, 1, 2, 3});
    const int64_t depth = random_.between(1, 13);
    const int64_t columns = random_.pick<int64_t>({random_.between(2, 20), random_.between(21, 140)});
    check_int8_conv(s.window, levels(s.pixels + Shape{depth * groups}),
                    weights(s.taps + Shape{depth, columns * groups}));
  }
  EXPECT_FALSE(names_.contains("reference"));
  EXPECT_TRUE(names_.contains("int8"));
  cpu::simd::allow_dot_products(true);
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(names_.contains("int8 dot"), cpu::simd::int8_step() != cpu::simd::Step::pairs);
}

TEST_F(Narrow, Int8Depthwise) {
  for (int i = 0; i < 40; ++i) {
    const Sweep s = random_sweep(random_.pick({0, 1, 2, 2, 3}));
    const int64_t channels = random_.pick<int64_t>({16, 64, random_.between(1, 100)});
    check_int8_conv(s.window, levels(s.pixels + Shape{channels}), weights(s.taps + Shape{1, channels}));
  }
  EXPECT_EQ(std::set<std::string_view>(names_), std::set<std::string_view>{"int8 depthwise"});
}

TEST_F(Narrow, Int8IsSplitByRowsAndByPanels) {
  check_int8_conv(Window::dense(0), levels({1000, 16}), weights({16, 70}));
  check_int8_conv(Window::dense(0), levels({7, 400}), weights({400, 600}));
}

// Two products of 255 and -128 are past what 16 bits hold.
TEST_F(Narrow, Int8SumsNeverSaturate) {
  for (const int8_t weight : {-128, 127}) {
    Attrs attrs = Window::dense(0).attrs();
    attrs.set("zero_point", int64_t{0});
    attrs.set("dtype", DType::float32);
    const std::vector<Tensor> operands{Tensor::of({2, 64}, std::vector<uint8_t>(128, 255)),
                                       Tensor::of({64, 3}, std::vector<int8_t>(192, weight)),
                                       Tensor::of<float>({3}, {1, 1, 1}), Tensor::zeros(DType::float32, {3})};
    EXPECT_EQ(evaluate(op::int8_conv, attrs, operands)[0].data<float>()[0], 64 * 255 * weight);
    check_op(op::int8_conv, attrs, operands);
  }
}

TEST_F(Narrow, Int8Pool) {
  for (int i = 0; i < 40; ++i) {
    Sweep s = random_sweep(random_.pick({1, 2, 2, 3}));
    s.window.dilations.assign(s.window.rank(), 1);
    Attrs attrs = s.window.attrs();
    attrs.set("size", Ints(s.taps.begin(), s.taps.end()));
    attrs.set("function", std::string(random_.pick({"max", "average"})));
    check_op(op::int8_pool, attrs, {levels(s.pixels + Shape{random_.between(1, 150)})});
  }
  EXPECT_EQ(std::set<std::string_view>(names_), std::set<std::string_view>{"int8 pool"});
}

TEST_F(Narrow, QuantizeRoundsHalvesToEvenAndHoldsWhatIsOutside) {
  const Attrs attrs = Levels{0.5F, 3}.attrs();
  const Tensor edges =
      Tensor::of<float>({9}, {0.25F, 0.75F, -0.25F, -0.75F, 1e30F, -1e30F, INFINITY, -INFINITY, NAN});
  EXPECT_TRUE(identical(evaluate(op::quantize, attrs, {edges})[0],
                        Tensor::of<uint8_t>({9}, {3, 5, 3, 1, 255, 0, 255, 0, 0})));
  check_op(op::quantize, attrs, {edges});
  for (const int64_t size : {1, 37, 70001}) {
    check_op(op::quantize, Levels{0.013F, 77}.attrs(), {random_.floats({size}, -2, 3)});
    check_op(op::dequantize, Levels{0.013F, 77}.attrs(), {levels({size})});
  }
  EXPECT_FALSE(names_.contains("reference"));
}

TEST_F(Narrow, HalfConvolution) {
  for (int i = 0; i < 40; ++i) {
    const Sweep s = random_sweep(random_.pick({0, 0, 1, 2, 3}));
    const bool is_transposed = s.window.rank() == 0 && random_.flip();
    const int64_t groups = is_transposed ? 1 : random_.pick({1, 1, 2});
    const int64_t depth = random_.between(1, 13);
    const int64_t channels = groups * random_.between(1, 90);
    const Tensor x = random_.floats(s.pixels + Shape{depth * groups});
    const Shape filter = s.taps + Shape{depth, channels};
    std::vector<Tensor> operands{
        x, convert(random_.floats(is_transposed ? Shape{channels, depth} : filter), DType::float16),
        random_.floats({channels}), random_.floats({channels})};
    if (random_.flip())
      operands.push_back(random_.floats(s.window.output_shape(x.shape(), filter.dims(), channels)));
    Attrs attrs = s.window.attrs();
    attrs.set("transposed", is_transposed);
    FusedActivation{random_.pick({FusedActivation::none, FusedActivation::clamp, FusedActivation::swish}), 0,
                    1}
        .write_to(attrs);
    check_op(op::half_conv, attrs, operands, false);
  }
  EXPECT_EQ(std::set<std::string_view>(names_), std::set<std::string_view>{"fp16"});
}

TEST_F(Narrow, HalfWeightsKeepWinograd) {
  Attrs attrs = Window::dense(2).attrs();
  attrs.set("transposed", false);
  check_op(op::half_conv, attrs,
           {random_.floats({1, 18, 18, 64}), convert(random_.floats({3, 3, 64, 64}), DType::float16),
            random_.floats({64}), random_.floats({64}), random_.floats({1, 16, 16, 64})},
           false);
  EXPECT_TRUE(names_.contains("winograd 4x4"));
}

}  // namespace
}  // namespace thaw::core
