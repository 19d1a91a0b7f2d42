#include "ops/elementwise.h"

#include "cpu/every_target.h"
#include "ops/activation.h"
#include "ops/control.h"
#include "ops/join.h"
#include "ops/layer_norm.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

class Elementwise : public EveryTarget {
 protected:
  void TearDown() override { EXPECT_FALSE(kernels_.contains("reference")); }

  Shape random_shape() {
    Shape shape;
    for (int64_t rank = random_.between(0, 4); rank > 0; --rank)
      shape.push_back(random_.between(1, rank == 1 ? 90 : 12));
    return shape;
  }
  Shape broadcasting_to(const Shape& shape) {
    Shape smaller;
    for (const int64_t dim : shape.slice(static_cast<int>(random_.between(0, shape.rank() / 2)))) {
      smaller.push_back(random_.between(0, 2) ? dim : 1);
    }
    return smaller;
  }
};

const std::vector<float> kSpecial{0,   -0.0F, 1,      -1,       1e-20F,    88.5F, 89,
                                  -87, 3e38F, -3e38F, INFINITY, -INFINITY, NAN};

// Each element on its own scale, unlike `check`.
TEST_F(Elementwise, FunctionsAreAccurateOverTheirWholeRange) {
  std::vector<float> values = kSpecial;
  for (int step = -400; step < 130; ++step) {
    const float size = std::exp2(static_cast<float>(step) / 20.3F);
    values.insert(values.end(), {size, -size});
  }
  const Tensor x = Tensor::of({std::ssize(values)}, values);
  for (const Unary function : {Unary::relu, Unary::relu6, Unary::leaky_relu, Unary::sigmoid, Unary::tanh,
                               Unary::exp, Unary::erf, Unary::sqrt, Unary::rsqrt, Unary::square, Unary::elu,
                               Unary::selu, Unary::softplus, Unary::log, Unary::neg, Unary::abs}) {
    const auto graph = make_graph([&](Builder& b) {
      const Val in = float_input(b, x.shape());
      return Vals{function == Unary::leaky_relu ? leaky_relu(in, 0.3) : unary(function, in)};
    });
    const Tensor expected = run_plainly(*graph, {x})[0];
    for_each_target([&] {
      const Tensor got = Executable(graph->clone(), make_cpu_backend()).run({guarded(x)}, {})[0];
      for (int64_t i = 0; i < x.size(); ++i) {
        ASSERT_TRUE(agree(got.row(i), expected.row(i), 2e-6))
            << to_string(function) << " of " << values[i] << " on " << cpu_instruction_set();
      }
    });
  }
}

// Where the gate is nearly shut, the error is relative to x.
TEST_F(Elementwise, GatedActivationsAreAccurate) {
  std::vector<float> values = kSpecial;
  for (int step = -600; step < 600; ++step) values.push_back(static_cast<float>(step) / 41);
  const Tensor x = Tensor::of({std::ssize(values)}, values);
  for (const auto kind : {FusedActivation::swish, FusedActivation::hard_swish, FusedActivation::gelu,
                          FusedActivation::gelu_tanh}) {
    const auto graph =
        make_graph([&](Builder& b) { return Vals{activate(float_input(b, x.shape()), {kind})}; });
    const Tensor expected = run_plainly(*graph, {x})[0];
    for_each_target([&] {
      const Tensor got = Executable(graph->clone(), make_cpu_backend()).run({guarded(x)}, {})[0];
      for (int64_t i = 0; i < x.size(); ++i) {
        const float error = std::abs(got.data<float>()[i] - expected.data<float>()[i]);
        ASSERT_TRUE(agree(got.row(i), expected.row(i), 0) || error <= 4e-7 * std::abs(values[i]))
            << int{kind} << " of " << values[i] << " on " << cpu_instruction_set();
      }
    });
  }
}

constexpr auto kArithmetic = {Binary::add, Binary::sub,     Binary::mul,
                              Binary::div, Binary::minimum, Binary::maximum};

TEST_F(Elementwise, ArithmeticBroadcasts) {
  for (int i = 0; i < 200; ++i) {
    check([&](Builder& b) {
      const Shape shape = random_shape();
      const Val left = input(b, broadcasting_to(shape));
      return binary(random_.pick(kArithmetic), left, input(b, broadcasting_to(shape)));
    });
  }
}

TEST_F(Elementwise, ArithmeticOnSpecialValues) {
  const int64_t count = std::ssize(kSpecial);
  for (const Binary function : kArithmetic) {
    check([&](Builder& b) {
      const Val column = input(b, Tensor::of({count, 1}, kSpecial));
      return binary(function, column, input(b, Tensor::of({count}, kSpecial)));
    });
  }
}

TEST_F(Elementwise, FormulasBroadcast) {
  for (int i = 0; i < 60; ++i) {
    check([&](Builder& b) {
      const Shape shape = i % 10 == 0  ? Shape{3, random_.between(1, 9), 1500}
                          : i % 10 < 3 ? Shape{2, 900, random_.between(2, 7)}
                                       : random_shape();
      Vals values{input(b, shape)};
      for (int64_t steps = random_.between(2, i % 7 == 0 ? 40 : 6); steps > 0; --steps) {
        const Val other = random_.flip() ? input(b, broadcasting_to(shape))
                                         : values[random_.between(0, std::ssize(values) - 1)];
        const Binary function = random_.pick({Binary::add, Binary::sub, Binary::mul, Binary::maximum});
        const Val next =
            random_.flip() ? binary(function, values.back(), other) : binary(function, other, values.back());
        values.push_back(random_.flip() ? next : tanh(next));
      }
      return values.back();
    });
  }
}

TEST_F(Elementwise, AFormulaComputesNothingTwice) {
  const auto nodes_of = [&](FunctionRef<Vals(Val, Val)> body) {
    const auto graph = make_graph([&](Builder& b) {
      const Val x = float_input(b, {4, 5});
      return body(x, float_input(b, {5}));
    });
    return Executable(graph->clone(), make_cpu_backend()).graph().nodes().size();
  };
  EXPECT_EQ(nodes_of([](Val x, Val y) { return Vals{exp(x + y) / tanh(x + y) - x}; }), 1);
  EXPECT_EQ(nodes_of([](Val x, Val y) { return Vals{x * exp(y)}; }), 2);
  EXPECT_EQ(nodes_of([](Val x, Val y) { return Vals{x + y, exp(x + y)}; }), 2);
}

// Open dimensions that look equal may turn out to broadcast.
TEST_F(Elementwise, AFormulaTakesOperandsThatRepeat) {
  check([&](Builder& b) {
    const Val size = cast(input(b, Tensor::of<float>({2}, {3, 1})), DType::int32);
    const Val column = reshape(input(b, {3}), size);
    return exp(column) * (column + 1) + input(b, {3, 20});
  });
  kernels_.clear();
}

TEST_F(Elementwise, LayerNorm) {
  for (const int64_t columns : {1, 3, 16, 45, 5000}) {
    for (const bool centers : {false, true}) {
      check([&](Builder& b) {
        const Val x = input(b, random_.floats({random_.between(1, 30), columns}, 1, 3));
        return build(op::layer_norm, {x, constant(b, {columns}), constant(b, {columns})},
                     {{"epsilon", 0.01}, {"centers", centers}});
      });
    }
  }
}

TEST_F(Elementwise, MaximaOfRows) {
  for (const int64_t columns : {2, 16, 45, 100}) {
    Tensor x = random_.floats({columns + 1, columns}, -3, -1);
    for (int64_t i = 0; i < columns; ++i) x.data<float>()[i * columns + i] = i % 2 == 0 ? NAN : -0.5F;
    check([&](Builder& b) { return reduce(Reduction::max, input(b, x), Ints{1}); });
  }
}

TEST_F(Elementwise, SmallIntegersInALoop) {
  check([&](Builder& b) {
    const Val zero = b.number(0, DType::int32);
    const Vals last = while_loop(
        b, {zero, zero, b.ints({1})},
        [](const Vals& v) { return logical_and(less(v[0], 9), greater_equal(v[0], 0)); },
        [](const Vals& v) {
          const Val slow = v[0] / 3;
          const Val sum = reduce(Reduction::sum,
                                 stack({slow, dim(v[2], 0), cast(equal(slow, 1), DType::int32)}), Ints{0});
          return Vals{v[0] + 1, v[1] * 3 - sum,
                      concat({v[2], tile(v[0].builder().ints({1}), stack({slow}))}, 0)};
        });
    return last[1];
  });
  EXPECT_TRUE(kernels_.contains("scalar") && kernels_.contains("remembered"));
  kernels_.clear();
}

TEST_F(Elementwise, SumsAndMeansOverNeighbouringAxes) {
  for (int i = 0; i < 100; ++i) {
    check([&](Builder& b) {
      const Shape shape{random_.between(2, 5), random_.between(2, 30), random_.between(2, 30),
                        random_.between(2, 90)};
      const Ints axes = random_.pick<Ints>({{0}, {1, 2}, {-1}, {3, 2}, {0, 1, 2, 3}});
      return reduce(random_.pick({Reduction::sum, Reduction::mean}), input(b, random_.floats(shape, 0, 1)),
                    axes, random_.flip());
    });
  }
}

TEST_F(Elementwise, LongSumsStayAccurate) {
  for (const int64_t inner : {1, 2}) {
    check([&](Builder& b) {
      return reduce(Reduction::mean, input(b, random_.floats({2'000'000, inner}, 1, 1.001F)), Ints{0});
    });
  }
}

TEST_F(Elementwise, Softmax) {
  for (int i = 0; i < 50; ++i) {
    check([&](Builder& b) {
      return softmax(input(b, random_.floats({random_.between(1, 300), i + 1}, -210, -190)));
    });
  }
  check([&](Builder& b) {
    return softmax(input(b, Tensor::of<float>({3, 2}, {0, -INFINITY, NAN, 1, INFINITY, 1})));
  });
}

}  // namespace
}  // namespace thaw::core
