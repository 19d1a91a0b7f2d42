#pragma once

#include <compare>
#include <vector>

#include "base/dtype.h"
#include "device/device.h"

// Work for NVIDIA's libraries, in their own terms. The module hands these numbers on as they are, so what the
// simulated device computes from them proves them. Sums are float32, and float32 factors lose no bits.
// Nothing is empty, and strides count elements.

namespace thaw::core::device {

struct Layout {
  // From the first element to just past the last.
  int64_t extent() const {
    int64_t last = 0;
    for (size_t i = 0; i < dims.size(); ++i) last += (dims[i] - 1) * strides[i];
    return last + 1;
  }
  auto operator<=>(const Layout& other) const = default;

  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
};

// activation(sums + residual + bias). The bias has one number for each channel, the residual has the result's
// layout, and both have its type. Only in float16 may ReLU turn NaN into zero.
struct Epilogue {
  enum Activation : uint8_t { none, relu, gelu_tanh };
  auto operator<=>(const Epilogue& other) const = default;

  bool has_bias = false;  // without which there is nothing else
  bool has_residual = false;
  Activation activation = none;
};

constexpr bool allows(Libraries libraries, const Epilogue& epilogue) {
  return libraries == Libraries::all || (libraries == Libraries::bare && !epilogue.has_bias);
}

// (w, x, bias, residual, y), with two or three spatial axes.
struct Convolution {
  // cuDNN would compile any other epilogue at run time, for each layer.
  bool has_precompiled_form() const {
    return !epilogue.has_bias || (!is_transposed && epilogue.activation <= Epilogue::relu);
  }
  auto operator<=>(const Convolution& other) const = default;

  DType dtype;
  // The gradient, by its input, of the convolution with this filter and window from y to x.
  bool is_transposed;
  Layout w;     // [out, in / groups, taps...]
  Layout x, y;  // [batch, channels, spatial...]
  std::vector<int64_t> strides, dilations, pads_before, pads_after;
  Epilogue epilogue;
};

// (a, b, bias, residual, d): d = a b, for each matrix of a batch. A channel is a row of d.
struct Product {
  // Column-major, as it is stored.
  struct Matrix {
    auto operator<=>(const Matrix& other) const = default;
    int64_t rows, columns, leading;
    bool is_transposed = false;
  };
  struct Axis {
    auto operator<=>(const Axis& other) const = default;
    int64_t count, a, b, d;  // the stride of a factor that is broadcast is 0
  };

  Layout layout(const Matrix& matrix, int64_t Axis::* stride) const {
    Layout whole{{matrix.rows, matrix.columns}, {1, matrix.leading}};
    for (const Axis& axis : batch) {
      whole.dims.push_back(axis.count);
      whole.strides.push_back(axis.*stride);
    }
    return whole;
  }
  // One call covers the first axis of the batch. These give the number of calls, and where each one starts.
  int64_t count_calls() const {
    int64_t calls = 1;
    for (size_t i = 1; i < batch.size(); ++i) calls *= batch[i].count;
    return calls;
  }
  Axis start_of(int64_t call) const {
    Axis start{};
    for (size_t i = 1; i < batch.size(); call /= batch[i++].count) {
      const int64_t step = call % batch[i].count;
      start = {0, start.a + step * batch[i].a, start.b + step * batch[i].b, start.d + step * batch[i].d};
    }
    return start;
  }
  auto operator<=>(const Product& other) const = default;

  DType factors;
  DType result;  // the same, or float32
  Matrix a, b, d;
  std::vector<Axis> batch;  // the longest first
  Epilogue epilogue;
};

// (q, k, v, y) in float16: y = softmax(scale * q k') v. Each is [batch, heads, positions, depth], with a last
// stride of 1; the other strides and the depths are multiples of 8.
struct Attention {
  auto operator<=>(const Attention& other) const = default;

  Layout q, k, v, y;
  float scale;
};

}  // namespace thaw::core::device
