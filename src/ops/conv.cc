#include "ops/conv.h"

#include "ops/lanes.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

// The shape of the convolution of `x`, after checking the channels.
Shape convolved_shape(const Window& window, const Shape& x, const Shape& filter) {
  const int64_t in = x[-1];
  const int64_t group_in = filter[-2];
  const int64_t out = filter[-1];
  require(group_in != 0, "the filter {} has no input channels", filter);
  if (in != kUnknown && group_in != kUnknown) {
    require(in > 0 && in % group_in == 0 && (out == kUnknown || out % (in / group_in) == 0),
            "the channels of the input {} do not fit the filter {}", x, filter);
  }
  return window.output_shape(x, filter.dims(), out);
}

DType factor_dtype(const Infer& in) {
  const DType dtype = in.common_dtype(0, 2);
  if (!is_float(dtype) && !is_signed_integer(dtype)) refuse_dtype(dtype);
  return dtype;
}

void infer_conv(Infer& in) {
  const Window window = Window::of(in.attrs);
  const int rank = window.rank() + 2;
  in.result(factor_dtype(in), convolved_shape(window, in.shape(0, rank), in.shape(1, rank)));
}

void infer_conv_transpose(Infer& in) {
  const Window window = Window::of(in.attrs);
  const int rank = window.rank() + 2;
  const Shape x = in.shape(0, rank);
  Shape result = merge(in.shape_from(2), Shape::of_rank(rank));
  const Shape expected = convolved_shape(window, result, in.shape(1, rank));
  require(compatible(x, expected), "for a result of the shape {} the input should be {}, and is {}", result,
          expected, x);
  if (result[0] == kUnknown) result.set(0, x[0]);
  in.result(factor_dtype(in), result);
}

struct Channels {
  int64_t groups, group_in, group_out;
  int64_t in() const { return groups * group_in; }
  int64_t out() const { return groups * group_out; }
};

// Adds `x` times `kWidth` columns of `weights`, whose rows are `pitch` apart, keeping the sums in registers.
template <int kWidth, typename T>
void add_columns(const T* x, int64_t depth, const T* weights, int64_t pitch, T* y) {
  T sums[kWidth] = {};
  for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 32
    for (int j = 0; j < kWidth; ++j) sums[j] += x[i] * weights[i * pitch + j];
  }
  for (int j = 0; j < kWidth; ++j) y[j] += sums[j];
}

// Adds one pixel's product with one tap's [group_in, out] weights.
template <typename T>
void add_product(const Channels& channels, const T* x, const T* weights, T* y) {
  const int64_t out = channels.out();
  if (channels.group_in == 1 && channels.group_out == 1)
    return fill_lanes(y, out, [&](int64_t i) { return y[i] + x[i] * weights[i]; });
  for (int64_t group = 0; group < channels.groups; ++group, x += channels.group_in) {
    int64_t j = group * channels.group_out;
    const int64_t end = j + channels.group_out;
    for (; j + 32 <= end; j += 32) add_columns<32>(x, channels.group_in, weights + j, out, y + j);
    for (; j + 4 <= end; j += 4) add_columns<4>(x, channels.group_in, weights + j, out, y + j);
    for (; j < end; ++j) add_columns<1>(x, channels.group_in, weights + j, out, y + j);
  }
}

template <typename T>
void convolve(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y) {
  const int64_t groups = x.dim(-1) / filter.dim(-2);
  const Channels channels{groups, filter.dim(-2), filter.dim(-1) / groups};
  const int64_t tap_size = channels.group_in * channels.out();
  WindowSweep(window, x.shape(), filter.shape().dims()).by_output(tap_size, [&](const WindowSweep::Run& run) {
    const T* from = x.data<T>() + run.input * channels.in();
    const T* weights = filter.data<T>() + run.tap * tap_size;
    T* to = y.data<T>() + run.output * channels.out();
    for (int64_t i = 0; i < run.count; ++i)
      add_product(channels, from + i * run.step * channels.in(), weights, to + i * channels.out());
  });
}

// From [taps, group_out, in] to [taps, group_in, out].
template <typename T>
std::vector<T> swap_channels(const Channels& channels, std::span<const T> filter) {
  std::vector<T> swapped(filter.size());
  const T* from = filter.data();
  for (size_t tap = 0; tap < filter.size(); tap += channels.group_in * channels.out()) {
    for (int64_t j = 0; j < channels.group_out; ++j) {
      for (int64_t group = 0; group < channels.groups; ++group) {
        for (int64_t i = 0; i < channels.group_in; ++i)
          swapped[tap + i * channels.out() + group * channels.group_out + j] = *from++;
      }
    }
  }
  return swapped;
}

template <typename T>
void convolve_transposed(const Window& window, const Tensor& x, const Tensor& filter, Tensor& y) {
  const int64_t groups = y.dim(-1) / filter.dim(-2);
  const Channels channels{groups, filter.dim(-1) / groups, filter.dim(-2)};
  const int64_t tap_size = channels.group_in * channels.out();
  const std::vector<T> swapped = swap_channels(channels, filter.elements<T>());
  WindowSweep(window, y.shape(), filter.shape().dims()).by_input(tap_size, [&](const WindowSweep::Run& run) {
    const T* from = x.data<T>() + run.output * channels.in();
    const T* weights = swapped.data() + run.tap * tap_size;
    T* to = y.data<T>() + run.input * channels.out();
    for (int64_t i = 0; i < run.count; ++i)
      add_product(channels, from + i * channels.in(), weights, to + i * run.step * channels.out());
  });
}

template <bool kTransposed>
void run_conv(KernelCall& k) {
  const Tensor x = widened(k[0]);
  Tensor y = Tensor::zeros(x.dtype(), k.output_type().shape);
  if (x.size() > 0 && y.size() > 0) {
    dispatch<float, double, int64_t>(x.dtype(), [&]<typename T>() {
      (kTransposed ? convolve_transposed<T> : convolve<T>)(Window::of(k.attrs), x, widened(k[1]), y);
    });
  }
  k.set_output(0, convert(y, k[0].dtype()));
}

}  // namespace

const OpDef op::conv{.name = "Conv", .operands = {2}, .infer = infer_conv, .reference = run_conv<false>};
const OpDef op::conv_transpose{
    .name = "ConvTranspose", .operands = {3}, .infer = infer_conv_transpose, .reference = run_conv<true>};

Val conv(Val x, Val filter, const Window& window) { return build(op::conv, {x, filter}, window.attrs()); }

Val conv_transpose(Val x, Val filter, Val output_shape, const Window& window) {
  return build(op::conv_transpose, {x, filter, output_shape}, window.attrs());
}

Tensor conv(const Tensor& x, const Tensor& filter, const Window& window) {
  return evaluate(op::conv, window.attrs(), {x, filter})[0];
}

}  // namespace thaw::core
