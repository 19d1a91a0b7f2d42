#include <numbers>

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

constexpr double kRoot2 = std::numbers::sqrt2;
constexpr double kSlope = kRoot2 * std::numbers::inv_sqrtpi;

std::string recognised(FunctionRef<Val(Val)> function) {
  return ops_of(*rewritten([&](Builder& b) { return Vals{function(float_input(b, {kUnknown, 40}))}; }));
}

TEST(Activations, AreFoundHoweverTheyAreSpelled) {
  for (Val (*function)(Val) : std::initializer_list<Val (*)(Val)>{
           [](Val x) { return sigmoid(x) * x; },
           [](Val x) { return x * sigmoid(1 * x); },
           [](Val x) { return x * (relu6(x + 3) / 6); },
           [](Val x) { return relu6(3 + x) * x * (1. / 6); },
           [](Val x) { return x * 0.5 * (1 + erf(x / kRoot2)); },
           [](Val x) { return x * (0.5 * (erf(x * (1 / kRoot2)) + 1)); },
           [](Val x) { return 0.5 * x * unary(Unary::erfc, -x * (1 / kRoot2)); },
           [](Val x) { return 0.5 * x * (1 + tanh(kSlope * (x + 0.044715 * pow(x, 3)))); },
           [](Val x) { return x * (1 + tanh(x * kSlope * (1 + 0.044715 * x * x))) / 2; },
       }) {
    EXPECT_EQ(recognised(function), "Activation");
    EXPECT_EQ(recognised([&](Val x) { return function(matmul(x, weights(x.builder(), {40, 8})) + 1); }),
              "FusedMatMul");
  }
}

TEST(Activations, LookAlikesStay) {
  for (Val (*function)(Val) : std::initializer_list<Val (*)(Val)>{
           [](Val x) { return x * sigmoid(1.702 * x); },
           [](Val x) { return x * sigmoid(abs(x)); },
           [](Val x) { return x * relu6(x + 3) * 0.1667; },
           [](Val x) { return x * (1 + erf(x / kRoot2)); },
           [](Val x) { return x * 0.5 * (1 - erf(x / kRoot2)); },
           [](Val x) { return x * 0.5 * (1 + erf(x / 1.41)); },
           [](Val x) { return 0.5 * x * (1 + tanh(kSlope * (x + 0.044715 * pow(x, 2)))); },
       }) {
    EXPECT_EQ(recognised(function).find("Activation"), std::string::npos);
  }
}

}  // namespace
}  // namespace thaw::core
