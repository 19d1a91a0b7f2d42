#include "base/convert.h"
#include "cpu/backend.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/half_range.h"
#include "ops/join.h"
#include "ops/matmul.h"
#include "ops/narrow.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "precision/half.h"
#include "precision/int8.h"
#include "precision/layers.h"
#include "precision/outcomes.h"
#include "precision/rounding_guide.h"
#include "rewrite/rules.h"
#include "support/graphs.h"

namespace thaw::core {
namespace {

class Precision : public testing::Test {
 protected:
  static Window same(int64_t stride = 1) {
    Window window = Window::dense(2);
    window.is_same = true;
    window.strides = {stride, stride};
    return window;
  }

  Val layer(Val x, int64_t size, int64_t channels, int64_t stride = 1, bool is_depthwise = false) {
    Builder& b = x.builder();
    const int64_t depth = is_depthwise ? 1 : x.shape()[-1];
    const float bound = 2 / std::sqrt(static_cast<float>(size * size * depth));
    const Val filter = b.constant(random_.floats({size, size, depth, channels}, -bound, bound));
    return conv(x, filter, same(stride)) * b.constant(random_.floats({channels}, 0.5F, 1.5F)) +
           b.constant(random_.floats({channels}, -0.2F, 0.2F));
  }

  void build_graph(const Shape& input, FunctionRef<Val(Val)> body) {
    graph_ = make_graph([&](Builder& b) { return Vals{body(float_input(b, input))}; });
    rewrite(*graph_, portable_rules());
    original_ = graph_->clone();
  }

  Int8Report to_int8(const Shape& shape, std::optional<double> max_error = {}, int64_t count = 8) {
    samples_.clear();
    for (int64_t i = 0; i < count; ++i) samples_.push_back(random_.floats(shape));
    const Int8Report report = quantize_graph(
        graph_, {count, [&](int64_t i) { return std::vector{samples_[i]}; }, max_error, make_cpu_backend()});
    verify(*graph_);
    return report;
  }

  // That the fused graph does what the portable one says. Returns its error.
  double check_fusion(const Tensor& x) {
    fast_.emplace(graph_->clone(), make_cpu_backend());
    const Tensor got = fast_->run({x}, {})[0];
    RoundingGuide guide(*fast_, {x}, {}, nullptr);
    EXPECT_TRUE(agree(got, Executable(graph_->clone(), nullptr).run({x}, {.observer = &guide})[0]))
        << to_string(fast_->graph());
    return Deviation::of(got, run_plainly(*original_, {x})[0]).largest;
  }
  int fused(const OpDef& op) const { return count_ops(fast_->graph(), op); }

  Random random_{8};
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<Graph> original_;
  std::vector<Tensor> samples_;
  std::optional<Executable> fast_;
};

TEST_F(Precision, TensorsStayIn8BitsBetweenLayers) {
  for (const int64_t side : {int64_t{24}, kUnknown}) {
    build_graph({1, side, side, 16}, [&](Val x) {
      x = max_pool(pad(relu(layer(x, 1, 64)), {0, 0, 1, 1, 1, 1, 0, 0}), {3, 3}, Window::dense(2));
      x = relu(layer(relu6(layer(layer(x, 1, 96), 3, 96, 1, true)), 1, 64) + layer(x, 1, 64));
      x = relu(layer(relu(layer(x, 3, 32)), 1, 64) + x);
      x = concat({relu(layer(x, 1, 32, 2)), average_pool(layer(x, 1, 16, 2), {3, 3}, same())}, 3);
      return layer(x, 1, 32);
    });
    const Int8Report report = to_int8({1, 24, 24, 16});
    EXPECT_EQ(report.quantized, 10);
    EXPECT_EQ(report.calibration_samples, 6);
    EXPECT_EQ(report.test_samples, 2);
    const double tested = std::max(check_fusion(samples_[3]), check_fusion(samples_[7]));
    EXPECT_NEAR(report.error.value_or(0), tested, 1e-4);
    EXPECT_LT(tested, 0.05);
    if (side == kUnknown) continue;
    EXPECT_EQ(fused(op::int8_conv), 10) << to_string(fast_->graph());
    EXPECT_EQ(fused(op::int8_pool), 2);
    EXPECT_EQ(fused(op::quantize), 1);
    EXPECT_EQ(fused(op::dequantize) + fused(op::pad) + fused(op::binary), 0) << to_string(fast_->graph());
  }
}

TEST_F(Precision, ProductsTakeTransposedWeightsAndFloatResiduals) {
  build_graph({2, 9, 96}, [&](Val x) {
    Builder& b = x.builder();
    const Val hidden = tanh(matmul(x, b.constant(random_.floats({128, 96}, -0.2F, 0.2F)), false, true));
    return matmul(hidden, b.constant(random_.floats({128, 96}, -0.2F, 0.2F))) + x;
  });
  EXPECT_EQ(to_int8({2, 9, 96}).quantized, 2);
  EXPECT_LT(check_fusion(samples_[3]), 0.03);
  EXPECT_EQ(fused(op::int8_conv), 2);
}

TEST_F(Precision, ALayerThatWouldBeSlowerStaysInFloat) {
  build_graph({1, 16, 16, 32}, [&](Val x) { return layer(tanh(layer(x, 3, 32, 1, true)), 1, 64); });
  const Int8Report report = to_int8({1, 16, 16, 32});
  EXPECT_EQ(report.quantized, 1);
  EXPECT_EQ(report.kept_for_speed, 1);
}

TEST_F(Precision, MaxErrorKeepsTheLayerThatHurtsMost) {
  const auto build_uneven = [&] {
    build_graph({1, 12, 12, 64}, [&](Val x) {
      Builder& b = x.builder();
      std::vector<float> gains(64, 1);
      gains[0] = 300;
      Tensor filter = random_.floats({1, 1, 64, 64}, -0.2F, 0.2F);
      for (float& weight : filter.elements<float>().first(64)) weight /= 300;
      x = conv(minimum(layer(x, 1, 64) * b.constant(Tensor::of({64}, gains)), 1e4), b.constant(filter),
               same());
      return layer(relu(x), 1, 64);
    });
  };
  build_uneven();
  EXPECT_GT(to_int8({1, 12, 12, 64}).error.value_or(0), 0.1);
  build_uneven();
  const Int8Report report = to_int8({1, 12, 12, 64}, 0.04);
  EXPECT_EQ(report.kept_for_error, 1);
  EXPECT_EQ(report.quantized, 2);
  for (const Tensor& sample : samples_) EXPECT_LE(check_fusion(sample), 0.04);
  build_uneven();
  EXPECT_EQ(to_int8({1, 12, 12, 64}, 0.0).quantized, 0);
}

TEST_F(Precision, ErrorIsMeasuredBeforeAChoice) {
  build_graph({1, 12, 12, 64}, [&](Val x) {
    return arg_reduce(Reduction::max, layer(x, 1, 64), x.builder().number(3, DType::int32));
  });
  const Int8Report report = to_int8({1, 12, 12, 64});
  EXPECT_TRUE(report.precedes_choices);
  EXPECT_GT(report.error.value_or(0), 1e-4);
  EXPECT_LT(report.error.value_or(1), 0.03);
}

TEST_F(Precision, ATensorThatIsNotFiniteStaysInFloat) {
  build_graph({1, 12, 12, 64}, [&](Val x) { return layer(log(x), 1, 64); });
  EXPECT_EQ(to_int8({1, 12, 12, 64}).quantized, 0);
}

TEST_F(Precision, ASumOfTwoQuantizedTensorsIsOneKernel) {
  build_graph({3, 5, 20}, [&](Val x) {
    const auto trip = [](Val y, const Levels& levels) { return dequantize(quantize(y, levels), levels); };
    const Val sum = quantize(relu6(trip(x * 5, {0.04F, 120}) + trip(exp(x), {0.011F, 0})), {0.03F, 9});
    sum.value()->marks = {"sum"};
    return dequantize(sum, {0.03F, 9});
  });
  EXPECT_LE(check_fusion(random_.floats({3, 5, 20})), 0.006);
  EXPECT_EQ(fused(op::int8_conv), 1);
}

TEST_F(Precision, TheGuideBreaksOnlyTies) {
  const auto graph_with = [](double shift) {
    return make_graph([&](Builder& b) {
      const Val levels = quantize(float_input(b, {2}) + shift, {});
      levels.value()->marks = {"levels"};
      return Vals{levels};
    });
  };
  const Tensor x = Tensor::of<float>({2}, {4.49F, 4.3F});
  RoundingGuide guide(Executable(graph_with(0.3), make_cpu_backend()), {x}, {}, nullptr);
  EXPECT_TRUE(identical(Executable(graph_with(0), nullptr).run({x}, {.observer = &guide})[0],
                        Tensor::of<uint8_t>({2}, {5, 4})));
}

TEST_F(Precision, UnevenChannelsAreEqualized) {
  std::vector<float> gains(64, 1);
  gains[0] = 30;
  Tensor filter = random_.floats({1, 1, 64, 64}, -0.2F, 0.2F);
  for (float& weight : filter.elements<float>().first(64)) weight /= 30;
  const auto error_with = [&](FunctionRef<Val(Val)> activation) {
    build_graph({1, 12, 12, 64}, [&](Val x) {
      Builder& b = x.builder();
      x = activation(layer(x, 1, 64) * b.constant(Tensor::of({64}, gains)) + layer(x, 1, 64));
      return conv(max_pool(x, {2, 2}, same()), b.constant(filter), same());
    });
    to_int8({1, 12, 12, 64});
    return check_fusion(samples_[0]);
  };
  // A limit is not indifferent to scale.
  EXPECT_LT(2 * error_with([](Val x) { return relu(x); }),
            error_with([](Val x) { return clamp(x, 0, 1000); }));
}

TEST_F(Precision, RoundingKeepsTheSumOfEachWindow) {
  build_graph({1, 8, 8, 4},
              [&](Val x) { return conv(x, x.builder().constant(random_.floats({5, 5, 4, 6})), same()); });
  const Int8Weights rounded(*graph_->last());
  for (int64_t i = 0; i < 24; ++i) {
    double sum = 0;
    for (int64_t at = i; at < rounded.weights.size(); at += 24) {
      const double error = static_cast<float>(rounded.weights.data<int8_t>()[at]) -
                           rounded.original.data<float>()[at] / rounded.scales.data<float>()[i % 6];
      EXPECT_LT(std::abs(error), 1);
      sum += error;
    }
    EXPECT_LE(std::abs(sum), 0.501);
  }
}

TEST_F(Precision, LargeWeightsAndTablesStayInHalfPrecision) {
  build_graph({3, 64}, [&](Val x) {
    Builder& b = x.builder();
    const Val table = b.constant(random_.floats({600, 512}, -0.1F, 0.1F));
    x = matmul(x, b.constant(random_.floats({64, 512}))) +
        gather(table, cast(abs(reduce(Reduction::sum, x, Ints{1})), DType::int32));
    return relu(matmul(x, table, false, true) + 1);
  });
  EXPECT_EQ(store_weights_in_half(std::array{graph_.get()}).narrowed, 2);
  const double error = check_fusion(random_.floats({3, 64}));
  EXPECT_GT(error, 1e-5);
  EXPECT_LT(error, 1e-3);
  EXPECT_EQ(fused(op::half_conv), 1);
  int64_t floats = 0;
  for (const Node& node : fast_->graph().nodes()) {
    if (node.is(op::constant) && node.output()->type.dtype == DType::float32)
      floats += node.output()->type.shape.size();
  }
  EXPECT_LT(floats, 40000);
}

TEST_F(Precision, WeightsThatHalfPrecisionWouldSpoil) {
  const auto spoils = [&](FunctionRef<void(float* weights)> change) {
    Tensor weights = random_.floats({10, 10});
    change(weights.data<float>());
    return is_spoiled_by_half(weights);
  };
  EXPECT_FALSE(spoils([](float* w) { w[0] = 1e-9F; }));
  EXPECT_FALSE(spoils([](float* w) { std::fill_n(w, 10, 0); }));
  EXPECT_TRUE(spoils([](float* w) { w[0] = 70000; }));
  EXPECT_TRUE(spoils([](float* w) { std::fill_n(w, 10, 1e-7F); }));
  EXPECT_TRUE(spoils([](float* w) {
    for (size_t i = 0; i < 10; ++i) w[10 * i] = 1e-7F;
  }));
  EXPECT_TRUE(spoils([](float* w) { std::fill_n(w, 100, 2049); }));
}

TEST_F(Precision, ATinyChannelIsDeadUnlessBatchNormScalesItUp) {
  for (const float gain : {100.0F, 1e6F}) {
    build_graph({1, 4, 4, 10}, [&](Val x) {
      Tensor filter = random_.floats({1, 1, 10, 10});
      for (size_t i = 0; i < 10; ++i) filter.data<float>()[10 * i] *= 1e-7F;
      std::vector<float> gains(10, 1);
      gains[0] = gain;
      Builder& b = x.builder();
      return (conv(x, b.constant(filter), same()) - 1) * b.constant(Tensor::of({10}, gains));
    });
    EXPECT_EQ(store_weights_in_half(std::array{graph_.get()}).spoiled, gain > 100);
  }
}

}  // namespace
}  // namespace thaw::core
