#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "ir/builder.h"
#include "runtime/executable.h"

namespace thaw::core {

class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine_() % (most - least + 1));
  }
  bool flip() { return between(0, 1) == 1; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  Tensor floats(const Shape& shape, float least = -1, float most = 1) {
    Tensor tensor = Tensor::allocate(DType::float32, shape);
    float* values = tensor.data<float>();
    uint32_t state = engine_();
    for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
      state = state * 1664525 + 1013904223;
      values[i] = least + (most - least) * static_cast<float>(state >> 8) * 0x1p-24F;
    }
    return tensor;
  }

 private:
  std::mt19937 engine_;
};

inline std::unique_ptr<Graph> make_graph(FunctionRef<Vals(Builder&)> body) {
  auto graph = std::make_unique<Graph>();
  Builder builder(*graph);
  builder.set_results(body(builder));
  return graph;
}

inline Val float_input(Builder& builder, const Shape& shape) {
  return builder.parameter({DType::float32, shape});
}

// As it is, on the reference kernels.
inline std::vector<Tensor> run_plainly(const Graph& graph, const std::vector<Tensor>& inputs) {
  return Executable(graph.clone(), nullptr).run(inputs, {});
}

inline int count_ops(const Graph& graph, const OpDef& op) {
  int count = 0;
  graph.walk([&](const Node& node) { count += node.is(op); });
  return count;
}

// Floats within `tolerance` of the largest expected magnitude, and NaN and infinities in the same places.
inline testing::AssertionResult agree(const Tensor& got, const Tensor& want, double tolerance = 2e-5) {
  if (got.shape() != want.shape() || got.dtype() != DType::float32) {
    return testing::AssertionResult(identical(got, want))
           << to_string(got) << " differs from " << to_string(want);
  }
  const float* a = got.data<float>();
  const float* b = want.data<float>();
  float largest = 0;
  for (int64_t i = 0, count = want.size(); i < count; ++i) {
    if (std::isfinite(b[i]) && std::fabs(b[i]) > largest) largest = std::fabs(b[i]);
  }
  for (int64_t i = 0, count = want.size(); i < count; ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ||
        std::fabs(a[i] - b[i]) <= tolerance * largest)
      continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << to_string(got) << " is " << a[i] << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace thaw::core
