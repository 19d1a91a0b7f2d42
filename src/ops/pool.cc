#include "ops/pool.h"

#include "ops/lanes.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

void infer_pool(Infer& in) {
  const std::string& function = in.attrs.text("function");
  require(function == "max" || function == "average", "a pool's function should be max or average");
  const DType dtype = in.dtype(0);
  if (!is_float(dtype) && !(function == "max" && is_integer(dtype) && dtype != DType::uint64))
    refuse_dtype(dtype);
  in.result(dtype, pooled_shape(in));
}

// Folds each tap into `y` with `combine`.
template <typename T, typename Combine>
void fold_taps(const WindowSweep& sweep, const T* x, int64_t channels, T* y, const Combine& combine) {
  sweep.by_output(channels, [&](const WindowSweep::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      const T* from = x + (run.input + i * run.step) * channels;
      T* to = y + (run.output + i) * channels;
      fill_lanes(to, channels, [&](int64_t c) { return combine(to[c], from[c]); });
    }
  });
}

template <typename T>
void pool_max(const WindowSweep& sweep, const Tensor& x, DType dtype, Tensor& y) {
  std::ranges::fill(y.elements<T>(), widened(lowest_finite(dtype)).item<T>());
  fold_taps(sweep, x.data<T>(), x.dim(-1), y.data<T>(),
            [](T best, T next) { return best < next ? next : best; });
}

template <typename T>
void pool_average(const WindowSweep& sweep, const Tensor& x, Tensor& y) {
  const int64_t channels = x.dim(-1);
  fold_taps(sweep, x.data<T>(), channels, y.data<T>(), [](T sum, T next) { return sum + next; });
  Ints counts(y.size() / channels);
  sweep.by_output(1, [&](const WindowSweep::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) ++counts[run.output + i];
  });
  T* pixel = y.data<T>();
  for (const int64_t count : counts) {
    fill_lanes(pixel, channels, [&](int64_t c) { return pixel[c] / static_cast<T>(count); });
    pixel += channels;
  }
}

void run_pool(KernelCall& k) {
  const Tensor x = widened(k[0]);
  const WindowSweep sweep(Window::of(k.attrs), x.shape(), k.attrs.ints("size"));
  Tensor y = Tensor::zeros(x.dtype(), k.output_type().shape);
  if (y.size() > 0 && k.attrs.text("function") == "max") {
    dispatch<float, double, int64_t>(x.dtype(),
                                     [&]<typename T>() { pool_max<T>(sweep, x, k[0].dtype(), y); });
  } else if (y.size() > 0) {
    dispatch<float, double>(x.dtype(), [&]<typename T>() { pool_average<T>(sweep, x, y); });
  }
  k.set_output(0, convert(y, k[0].dtype()));
}

Val pool(Val x, const std::string& function, const Ints& size, const Window& window) {
  Attrs attrs = window.attrs();
  attrs.set("function", function);
  attrs.set("size", size);
  return build(op::pool, {x}, std::move(attrs));
}

}  // namespace

const OpDef op::pool{.name = "Pool", .operands = {1}, .infer = infer_pool, .reference = run_pool};

Shape pooled_shape(const Infer& in) {
  const Window window = Window::of(in.attrs);
  const Ints& size = in.attrs.ints("size");
  require(std::ssize(size) == window.rank() && std::ranges::count(size, kUnknown) == 0,
          "the window needs a size for each of its {} axes", window.rank());
  const Shape x = in.shape(0, window.rank() + 2);
  return window.output_shape(x, size, x[-1]);
}

Val max_pool(Val x, const Ints& size, const Window& window) { return pool(x, "max", size, window); }
Val average_pool(Val x, const Ints& size, const Window& window) { return pool(x, "average", size, window); }

}  // namespace thaw::core
