#include "ops/color.h"

#include <cmath>

#include "base/parallel.h"
#include "base/text.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

template <typename T>
using Pixel = std::array<T, 3>;

template <typename T>
Pixel<T> to_hsv(Pixel<T> rgb) {
  const auto [red, green, blue] = rgb;
  const auto [least, value] = std::ranges::minmax(rgb);
  const T range = value - least;
  const T per_step = 1 / range * (T{1} / 6);
  T hue = per_step * (red - green) + T{4} / 6;
  if (green == value) hue = per_step * (blue - red) + T{2} / 6;
  if (red == value) hue = per_step * (green - blue);
  if (!(range > 0)) hue = 0;
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

// The fully saturated colour of a hue.
template <typename T>
Pixel<T> pure_color(T hue) {
  const T sector = hue * 6;
  return {std::clamp<T>(std::abs(sector - 3) - 1, 0, 1), std::clamp<T>(2 - std::abs(sector - 2), 0, 1),
          std::clamp<T>(2 - std::abs(sector - 4), 0, 1)};
}

template <typename T>
Pixel<T> to_rgb(Pixel<T> hsv) {
  const auto [hue, saturation, value] = hsv;
  Pixel<T> rgb = pure_color(hue);
  for (T& part : rgb) part = (1 - saturation + saturation * part) * value;
  return rgb;
}

// Keeps the least and the greatest part, which holds for negative pixels too.
template <typename T>
Pixel<T> shift_hue(Pixel<T> rgb, T delta) {
  const auto [least, greatest] = std::ranges::minmax(rgb);
  const T hue = to_hsv(rgb)[0] + delta;
  Pixel<T> shifted = pure_color(hue - std::floor(hue));
  for (T& part : shifted) part = least + part * (greatest - least);
  return shifted;
}

template <typename T>
Pixel<T> scale_saturation(Pixel<T> rgb, T factor) {
  const auto [hue, saturation, value] = to_hsv(rgb);
  return to_rgb<T>({hue, std::clamp<T>(saturation * factor, 0, 1), value});
}

template <typename T>
struct ColorFunction {
  std::string_view name;
  int operands;
  Pixel<T> (*apply)(Pixel<T>, T amount);
};

template <typename T>
const ColorFunction<T>& find_function(const Attrs& attrs) {
  static constexpr ColorFunction<T> kFunctions[] = {
      {"rgb_to_hsv", 1, [](Pixel<T> pixel, T) { return to_hsv(pixel); }},
      {"hsv_to_rgb", 1, [](Pixel<T> pixel, T) { return to_rgb(pixel); }},
      {"shift_hue", 2, shift_hue<T>},
      {"scale_saturation", 2, scale_saturation<T>},
  };
  const std::string& name = attrs.text("function");
  const auto* found = std::ranges::find(kFunctions, name, &ColorFunction<T>::name);
  if (found == std::end(kFunctions)) refuse("the colour function {} is not supported", quote(name));
  return *found;
}

void infer_color(Infer& in) {
  require(in.count() == find_function<float>(in.attrs).operands, "it cannot take {} inputs", in.count());
  if (!is_float(in.dtype(0))) refuse_dtype(in.dtype(0));
  if (in.count() > 1) in.shape(1, 0);
  require(compatible(in.shape(0)[-1], 3), "the pixels {} should have 3 channels", in.shape(0));
  in.result(in.dtype(0), in.shape(0));
}

void run_color(KernelCall& k) {
  const Tensor x = widened(k[0]);
  Tensor y = Tensor::allocate(x.dtype(), x.shape());
  dispatch<float, double>(x.dtype(), [&]<typename T>() {
    const auto apply = find_function<T>(k.attrs).apply;
    const auto amount = static_cast<T>(k.count() > 1 ? k[1].to_number() : 0);
    const T* from = x.data<T>();
    T* to = y.data<T>();
    parallel_ranges(x.size() / 3, 30, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin * 3; i < end * 3; i += 3)
        std::ranges::copy(apply({from[i], from[i + 1], from[i + 2]}, amount), to + i);
    });
  });
  k.set_output(0, convert(y, k[0].dtype()));
}

}  // namespace

const OpDef op::color{.name = "Color", .operands = {1, 2}, .infer = infer_color, .reference = run_color};

}  // namespace thaw::core
