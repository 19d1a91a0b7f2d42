#include "ops/control.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/shape.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

Val layer(Val x) { return conv(x, weights(x.builder(), {1, 1, 4, 4}), Window::dense(2)); }
Val per_channel(Val x) { return weights(x.builder(), {4}); }

// What is left of a convolution followed by `tail`, which also gets the convolution's input.
std::string fused(FunctionRef<Val(Val y, Val x)> tail, const Shape& shape = {2, 4, 4, 4}) {
  return ops_of(*rewritten([&](Builder& b) {
    const Val x = float_input(b, shape);
    return Vals{tail(layer(x), x)};
  }));
}

TEST(Fusion, TakesBatchNormResidualAndActivation) {
  EXPECT_EQ(
      fused([](Val y, Val x) { return relu(x + ((y - per_channel(y)) * per_channel(y) + per_channel(y))); }),
      "FusedConv");
  EXPECT_EQ(fused([](Val y, Val) { return minimum(relu(y / 3), 0.5); }), "FusedConv");
  EXPECT_EQ(fused([](Val y, Val) { return y * sigmoid(y); }), "FusedConv");
  EXPECT_EQ(fused([](Val y, Val) { return tanh(reshape(y, {-1, 4}) + per_channel(y)); }),
            "FusedConv Reshape");
}

TEST(Fusion, LeavesWhatWouldChangeTheAnswer) {
  EXPECT_EQ(fused([](Val y, Val) { return relu(y) * per_channel(y); }), "FusedConv Binary");
  EXPECT_EQ(fused([](Val y, Val x) { return (y + x) * 2; }), "FusedConv Binary");
  EXPECT_EQ(fused([](Val y, Val) { return 1 - y; }), "Conv Binary");
  EXPECT_EQ(fused([](Val y, Val) { return y / 0; }), "Conv Binary");
  EXPECT_EQ(fused([](Val y, Val) { return (y + 0x1.8p23) - 0x1.8p23; }), "Conv Binary Binary");
  EXPECT_EQ(fused([](Val y, Val) { return y * weights(y.builder(), {4, 1}); }), "Conv Binary");
  EXPECT_EQ(fused([](Val y, Val) { return reshape(y, {-1, 2}) + weights(y.builder(), {2}); }),
            "Conv Reshape Binary");
  EXPECT_EQ(fused([](Val y, Val) { return relu(y) - y; }), "Conv Unary Binary");
  EXPECT_EQ(fused([](Val y, Val x) { return y + x; }, {kUnknown, 4, 4, 4}), "Conv Binary");
}

TEST(Fusion, NeverMovesWorkIntoALoop) {
  const auto tail = [](Val y, Val x) {
    return while_loop(
        y.builder(), {y.builder().number(0, DType::int32), x}, [](const Vals& v) { return less(v[0], 2); },
        [&](const Vals& v) { return Vals{v[0] + 1, y + v[1]}; })[1];
  };
  EXPECT_EQ(fused(tail), "Conv While Binary Binary Binary");
}

TEST(Fusion, ListsItsSourcesAndKeepsOnlyTrueMarks) {
  const auto graph = rewritten([](Builder& b) {
    Val y = float_input(b, {3, 4});
    const auto step = [&](const std::string& name, FunctionRef<Val()> make) {
      b.sources = {name};
      y = make();
      y.value()->marks = {name};
    };
    step("product", [&] { return matmul(y, weights(b, {4, 4})); });
    step("bias", [&] { return y + per_channel(y); });
    step("relu", [&] { return relu(y); });
    return Vals{y};
  });
  EXPECT_EQ(graph->results()[0]->producer()->sources, (Strings{"product", "bias", "relu"}));
  EXPECT_EQ(graph->results()[0]->marks, Strings{"relu"});
}

TEST(Fusion, ALongChainThroughAViewListsItsFirstSourcesOnce) {
  const auto graph = rewritten([](Builder& b) {
    b.sources = {"0"};
    Val y = reshape(matmul(float_input(b, {3, 4}), weights(b, {4, 4})), {1, 3, 4});
    for (int i = 1; i < 100; ++i) {
      b.sources = {std::to_string(i)};
      y = y + 1;
    }
    return Vals{y};
  });
  EXPECT_EQ(ops_of(*graph), "FusedMatMul Reshape");
  const Strings& sources = graph->results()[0]->producer()->sources;
  ASSERT_EQ(sources.size(), 32);
  for (size_t i = 0; i < sources.size(); ++i) EXPECT_EQ(sources[i], std::to_string(i));
}

Val random_step(Random& random, Val y, Val earlier) {
  const Val operand = random.pick({per_channel(y), weights(y.builder(), {}), earlier});
  switch (random.between(0, 5)) {
    case 0:
      return layer(y);
    case 1:
      return unary(random.pick({Unary::relu, Unary::relu6, Unary::sigmoid, Unary::tanh}), y);
    case 2:
      return random.flip() ? leaky_relu(y, 0.1) : y * sigmoid(y);
    default: {
      const Binary function =
          random.pick({Binary::add, Binary::sub, Binary::mul, Binary::minimum, Binary::maximum});
      return random.flip() ? binary(function, y, operand) : binary(function, operand, y);
    }
  }
}

TEST(Fusion, KeepsTheResultsOfRandomChains) {
  int fusions = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const auto graph = rewritten([&](Builder& b) {
      Vals values{float_input(b, {1, 4, 4, 4})};
      values.push_back(layer(values[0]));
      for (int i = 0; i < 6; ++i)
        values.push_back(random_step(random, values.back(), values[random.between(0, i)]));
      return Vals{values.back()};
    });
    fusions += ops_of(*graph).find("FusedConv") != std::string::npos;
  }
  EXPECT_GT(fusions, 100);
}

}  // namespace
}  // namespace thaw::core
