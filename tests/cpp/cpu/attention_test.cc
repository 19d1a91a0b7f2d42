#include "ops/attention.h"

#include "cpu/every_target.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"

namespace thaw::core {
namespace {

class Attention : public EveryTarget {
 protected:
  // [batch, heads, rows, width], as such or as a layer leaves it.
  Val heads(Builder& b, int64_t count, int64_t rows, int64_t width) {
    const int64_t batch = random_.between(1, 2);
    if (random_.flip()) return input(b, {batch, count, rows, width});
    return transpose(input(b, {batch, rows, count, width}), {0, 2, 1, 3});
  }

  Val random_scores(Val q, Val k) {
    switch (random_.between(0, 2)) {
      case 0:
        return matmul(q * 0.7, k, false, true);
      case 1:
        return matmul(q, transpose(k, {0, 1, 3, 2})) / 1.5;
      default:
        return transpose(matmul(k, q, false, true), {0, 1, 3, 2});
    }
  }

  Val random_masking(Val scores) {
    const Shape& all = scores.shape();
    const Val mask =
        input(scores.builder(), random_.pick<Shape>({all, {all[3]}, {all[2], 1}, {2, 1, all[2], all[3]}}));
    return random_.flip() ? mask * 30 + scores : select(greater(mask, 0), scores, -1e9);
  }
};

TEST_F(Attention, InAnyLayoutWithAnyMask) {
  for (int i = 0; i < 40; ++i) {
    kernels_.clear();
    check([&](Builder& b) {
      const int64_t count = random_.between(1, 3);
      const int64_t keys = random_.pick({1, 5, 16, 64, 83});
      const int64_t depth = random_.pick({1, 8, 19, 32});
      const Val q = heads(b, count, random_.pick({1, 4, 5, 25, 50}), depth);
      const Val scores = random_scores(q, heads(b, random_.flip() ? count : 1, keys, depth));
      const Val weights = softmax(i % 4 == 0 ? scores : random_masking(scores));
      const Val mixed = matmul(weights, heads(b, count, keys, random_.pick({1, 16, 23, 70})));
      return random_.flip() ? mixed : transpose(mixed, {2, 0, 1, 3});
    });
    EXPECT_TRUE(kernels_.contains("attention") && !kernels_.contains("product"));
  }
}

TEST_F(Attention, KeepsInfinitiesAndNaN) {
  check([&](Builder& b) {
    const Val q = input(b, {4, 3});
    const Val scores = matmul(q, input(b, {3, 2}));
    const Val mask =
        input(b, Tensor::of<float>({4, 2}, {0, -INFINITY, NAN, 1, INFINITY, 1, -INFINITY, -INFINITY}));
    return matmul(softmax(scores + mask), input(b, {2, 5}));
  });
  EXPECT_TRUE(kernels_.contains("attention"));
}

TEST_F(Attention, LookAlikesStay) {
  for (Val (*mix)(Val, Val) : std::initializer_list<Val (*)(Val, Val)>{
           [](Val scores, Val v) { return matmul(log_softmax(scores), v); },
           [](Val scores, Val v) { return matmul(softmax(scores), v, true); },
           [](Val scores, Val v) { return matmul(softmax(scores * v), v); },
           [](Val scores, Val v) { return matmul(softmax(select(less(v, 0), -5, scores)), v); },
           [](Val scores, Val v) { return matmul(softmax(select(less(v, 0), scores, v)), v); },
           [](Val scores, Val v) { return matmul(softmax(transpose(scores, {1, 0, 2})), v); },
       }) {
    check([&](Builder& b) {
      const Val x = input(b, {3, 3, 3});
      return mix(matmul(x, tanh(x), false, true), input(b, {3, 3, 3}));
    });
  }
  EXPECT_FALSE(kernels_.contains("attention"));
}

}  // namespace
}  // namespace thaw::core
