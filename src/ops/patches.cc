#include "ops/patches.h"

#include "ops/lanes.h"
#include "ops/pool.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

void require_ordered(DType dtype) {
  if (!is_float(dtype) && (!is_integer(dtype) || dtype == DType::uint64)) refuse_dtype(dtype);
}

void infer_patches(Infer& in) {
  if (!is_plain(in.dtype(0))) refuse_dtype(in.dtype(0));
  Shape shape = pooled_shape(in);
  shape.set(-1, (Shape(in.attrs.ints("size")) + Shape{shape[-1]}).size());
  in.result(in.dtype(0), shape);
}

void run_patches(KernelCall& k) {
  const Tensor& x = k[0];
  Tensor& y = k.output();
  if (y.size() == 0) return;
  std::fill_n(y.bytes(), y.byte_size(), std::byte{0});
  const int64_t channels = x.dim(-1);
  const int64_t patch = y.dim(-1);
  WindowSweep(Window::of(k.attrs), x.shape(), k.attrs.ints("size"))
      .by_output(channels, [&](const WindowSweep::Run& run) {
        for (int64_t i = 0; i < run.count; ++i)
          copy_elements(x, (run.input + i * run.step) * channels, y,
                        (run.output + i) * patch + run.tap * channels, channels);
      });
}

void infer_dilate(Infer& in) {
  const Window window = Window::of(in.attrs);
  const Shape x = in.shape(0, window.rank() + 2);
  const Shape filter = in.shape(1, window.rank() + 1);
  require(compatible(x[-1], filter[-1]), "the channels of the input {} do not fit the filter {}", x, filter);
  require_ordered(in.common_dtype(0, 2));
  in.result(in.dtype(0), window.output_shape(x, filter.dims(), std::max(x[-1], filter[-1])));
}

template <typename T>
void dilate(const WindowSweep& sweep, const Tensor& x, const Tensor& filter, DType dtype, Tensor& y) {
  const int64_t channels = x.dim(-1);
  // Sums of narrow integers wrap before they are compared.
  const int spare_bits = is_integer(dtype) ? 64 - 8 * static_cast<int>(element_size(dtype)) : 0;
  const auto wrap = [&](T sum) -> T {
    if constexpr (std::is_integral_v<T>)
      return is_signed_integer(dtype) ? sum << spare_bits >> spare_bits : sum & (~uint64_t{0} >> spare_bits);
    return sum;
  };
  std::ranges::fill(y.elements<T>(), widened(lowest_finite(dtype)).item<T>());
  sweep.by_output(channels, [&](const WindowSweep::Run& run) {
    const T* weights = filter.data<T>() + run.tap * channels;
    for (int64_t i = 0; i < run.count; ++i) {
      const T* from = x.data<T>() + (run.input + i * run.step) * channels;
      T* to = y.data<T>() + (run.output + i) * channels;
      fill_lanes(to, channels, [&](int64_t c) { return std::max(to[c], wrap(from[c] + weights[c])); });
    }
  });
}

void run_dilate(KernelCall& k) {
  const Tensor x = widened(k[0]);
  Tensor y = Tensor::allocate(x.dtype(), k.output_type().shape);
  const WindowSweep sweep(Window::of(k.attrs), x.shape(), k[1].shape().dims());
  if (y.size() > 0) {
    dispatch<float, double, int64_t>(
        x.dtype(), [&]<typename T>() { dilate<T>(sweep, x, widened(k[1]), k[0].dtype(), y); });
  }
  k.set_output(0, convert(y, k[0].dtype()));
}

void infer_arg_max_pool(Infer& in) {
  require_ordered(in.dtype(0));
  const Shape shape = pooled_shape(in);
  in.result(in.dtype(0), shape);
  in.result(DType::int64, shape);
}

template <typename T>
void find_maxima(const WindowSweep& sweep, const T* x, int64_t channels, T* maxima, int64_t* positions) {
  sweep.by_output(channels, [&](const WindowSweep::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      int64_t from = (run.input + i * run.step) * channels;
      for (int64_t to = (run.output + i) * channels; to < (run.output + i + 1) * channels; ++to, ++from) {
        if (positions[to] >= 0 && !(maxima[to] < x[from])) continue;
        maxima[to] = x[from];
        positions[to] = from;
      }
    }
  });
}

void run_arg_max_pool(KernelCall& k) {
  const Tensor x = widened(k[0]);
  Tensor maxima = Tensor::zeros(x.dtype(), k.output_type().shape);
  const std::span<int64_t> positions = k.output(1).elements<int64_t>();
  std::ranges::fill(positions, -1);
  if (x.size() > 0) {
    const WindowSweep sweep(Window::of(k.attrs), x.shape(), k.attrs.ints("size"));
    dispatch<float, double, int64_t>(x.dtype(), [&]<typename T>() {
      find_maxima(sweep, x.data<T>(), x.dim(-1), maxima.data<T>(), positions.data());
    });
    const int64_t period = k.attrs.flag("counts_batch") ? x.size() : x.size() / x.dim(0);
    for (int64_t& position : positions) position %= period;
  }
  k.set_output(0, convert(maxima, k[0].dtype()));
}

}  // namespace

const OpDef op::patches{.name = "Patches", .operands = {1}, .infer = infer_patches, .reference = run_patches};
const OpDef op::dilate{.name = "Dilate", .operands = {2}, .infer = infer_dilate, .reference = run_dilate};
const OpDef op::arg_max_pool{
    .name = "ArgMaxPool", .operands = {1}, .infer = infer_arg_max_pool, .reference = run_arg_max_pool};

}  // namespace thaw::core
