#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "rewrite/check.h"

namespace thaw::core {
namespace {

struct Parts {
  Val x, mean, variance, scale, offset;
};

Val mean_of(Val x, int64_t axis = -1) { return reduce(Reduction::mean, x, Ints{axis}, true); }

std::string recognised(Val (*spell)(const Parts&), int64_t axis = -1) {
  return ops_of(*rewritten([&](Builder& b) {
    const Val x = float_input(b, {kUnknown, 5, 5});
    const Val mean = mean_of(x, axis);
    return Vals{
        spell({x, mean, mean_of(square(x - mean), axis) + 0.01, weights(b, {5}), weights(b, {1, 5})})};
  }));
}

Val usual(const Parts& p) { return (p.x - p.mean) * rsqrt(p.variance) * p.scale + p.offset; }

TEST(LayerNorm, IsFoundHoweverItIsMultipliedOut) {
  for (Val (*spell)(const Parts&) : std::initializer_list<Val (*)(const Parts&)>{
           usual,
           [](const Parts& p) { return (p.x - p.mean) * rsqrt(mean_of(square(p.x)) - square(p.mean) + 0.1); },
           [](const Parts& p) {
             const Val y = p.x - p.mean;
             return y * (rsqrt(maximum(mean_of(square(y)) - square(mean_of(y)), 0) + 0.1) * p.scale);
           },
           [](const Parts& p) { return (p.x - p.mean) / sqrt(p.variance); },
           [](const Parts& p) { return p.offset + p.scale * (p.x - p.mean) / sqrt(p.variance); },
           [](const Parts& p) {
             const Val factor = rsqrt(p.variance) * p.scale;
             return p.x * factor + (p.offset - p.mean * factor);
           },
           [](const Parts& p) {
             const Val factor = rsqrt(p.variance) * p.scale;
             return p.x * factor + (-p.mean * factor + p.offset);
           },
           [](const Parts& p) { return p.x * rsqrt(mean_of(p.x * p.x) + 0.1) * p.scale; },
       }) {
    EXPECT_EQ(recognised(spell), "LayerNorm");
  }
  EXPECT_EQ(recognised(usual, 2), "LayerNorm");
}

TEST(LayerNorm, LookAlikesStay) {
  for (Val (*spell)(const Parts&) : std::initializer_list<Val (*)(const Parts&)>{
           [](const Parts& p) { return p.x * rsqrt(p.variance); },
           [](const Parts& p) {
             return (p.x - p.mean) * rsqrt(mean_of(square(p.x - p.mean)) - square(p.mean) + 20);
           },
           [](const Parts& p) { return p.x * rsqrt(maximum(mean_of(square(p.x)), 5) + 0.1); },
           [](const Parts& p) { return (p.x + p.mean) * rsqrt(p.variance); },
           [](const Parts& p) { return (p.x - p.mean) * sqrt(p.variance); },
           [](const Parts& p) { return (p.x - p.mean) / rsqrt(p.variance); },
           [](const Parts& p) { return (p.x - p.mean + p.offset) * rsqrt(p.variance); },
           [](const Parts& p) { return (p.x * p.scale - p.mean) * rsqrt(p.variance); },
           [](const Parts& p) {
             return (p.x - p.mean) * (rsqrt(p.variance) * weights(p.x.builder(), {5, 1}));
           },
       }) {
    EXPECT_EQ(recognised(spell).find("LayerNorm"), std::string::npos);
  }
  EXPECT_EQ(recognised(usual, 1).find("LayerNorm"), std::string::npos);
  EXPECT_EQ(recognised([](const Parts& p) { return usual(p) + 0x1.8p23 + -0x1.8p23; }),
            "LayerNorm Binary Binary");
}

}  // namespace
}  // namespace thaw::core
