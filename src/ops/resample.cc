#include "ops/resample.h"

#include <cmath>
#include <numbers>

#include "base/parallel.h"
#include "base/text.h"
#include "ops/lanes.h"

namespace thaw::core {
namespace {

// Scales the weights to sum to one; says whether their sum was large enough for that.
bool normalize(std::vector<Tap>& taps) {
  float sum = 0;
  for (const Tap& tap : taps) sum += tap.weight;
  if (std::abs(sum) < 1000 * std::numeric_limits<float>::min()) return false;
  for (Tap& tap : taps) tap.weight *= 1 / sum;
  return true;
}

// Cubic convolution, whose slope at a distance of one is `a`.
template <typename T>
T cubic(T a, T x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : ((a + 2) * x - (a + 3)) * x * x + 1;
}

template <int kLobes>
float lanczos(float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (x > kLobes) return 0;
  return x <= 1e-3 ? 1 : kLobes * std::sin(kPi * x) * std::sin(kPi * x / kLobes) / (kPi * kPi * x * x);
}

float mitchell(float x) {
  if (x >= 2) return 0;
  return x >= 1 ? ((-7.0F / 18 * x + 2) * x - 10.0F / 3) * x + 16.0F / 9
                : (7.0F / 6 * x - 2) * x * x + 8.0F / 9;
}

constexpr SamplingKernel kKernels[] = {
    {"lanczos1", 1, lanczos<1>},
    {"lanczos3", 3, lanczos<3>},
    {"lanczos5", 5, lanczos<5>},
    {"gaussian", 1.5, [](float x) { return x < 1.5F ? std::exp(-2 * x * x) : 0; }},
    {"box", 1, [](float x) { return x == 0.5F ? 0.5F : static_cast<float>(x < 0.5F); }},
    {"triangle", 1, [](float x) { return x < 1 ? 1 - x : 0; }},
    {"keyscubic", 2, [](float x) { return cubic(-0.5F, x); }},
    {"mitchellcubic", 2, mitchell},
};

}  // namespace

ResizeAxis::ResizeAxis(int64_t input, int64_t output, bool align_corners, bool half_pixel_centers)
    : input(input), output(output), half_pixel_centers(half_pixel_centers) {
  const int64_t corner = align_corners && input > 1 && output > 1 ? 1 : 0;
  scale = static_cast<float>(input - corner) / static_cast<float>(output - corner);
}

float ResizeAxis::source(int64_t position) const {
  const auto at = static_cast<float>(position);
  return half_pixel_centers ? (at + 0.5F) * scale - 0.5F : at * scale;
}

// With half-pixel centres, taps outside the image are dropped; otherwise they repeat its edge.
Filter bicubic_filter(const ResizeAxis& axis) {
  constexpr float kSteps = 1024;  // TensorFlow reads its weights from a table of this resolution
  const double slope = axis.half_pixel_centers ? -0.5 : -0.75;
  Filter filter(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float below = std::floor(axis.source(i));
    const double fraction = std::rint((axis.source(i) - below) * kSteps) / kSteps;
    for (int offset = -1; offset <= 2; ++offset) {
      const int64_t source = static_cast<int64_t>(below) + offset;
      const bool is_dropped = axis.half_pixel_centers && source != axis.clamp(source);
      const double weight = is_dropped ? 0 : cubic(slope, std::abs(offset - fraction));
      filter[i].push_back({axis.clamp(source), static_cast<float>(weight)});
    }
    if (axis.half_pixel_centers) normalize(filter[i]);
  }
  return filter;
}

Filter area_filter(const ResizeAxis& axis) {
  Filter filter(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const float begin = axis.source(i);
    const float end = axis.source(i + 1);
    for (auto cell = static_cast<int64_t>(begin); cell < static_cast<int64_t>(std::ceil(end)); ++cell) {
      const auto left = static_cast<float>(cell);
      const bool is_within_cell = left < begin && left + 1 > end;
      const float overlap = std::min(left + 1, end) - std::max(left, begin);
      filter[i].push_back({axis.clamp(cell), is_within_cell ? axis.scale : overlap});
    }
  }
  return filter;
}

const SamplingKernel& sampling_kernel(std::string_view name) {
  const auto* found = std::ranges::find(kKernels, name, &SamplingKernel::name);
  if (found == std::end(kKernels)) refuse("the sampling kernel {} is not supported", quote(name));
  return *found;
}

Filter sampling_filter(const SamplingKernel& kernel, int64_t input, int64_t output, float scale,
                       float translation, bool antialias) {
  const float step = 1 / scale;
  require(scale > 0 && std::isfinite(step), "a scale cannot be {}", scale);
  const float stretch = antialias ? std::max(step, 1.0F) : 1;
  const float reach = kernel.radius * stretch;
  const auto index = [&](double at) { return static_cast<int64_t>(std::clamp<double>(at, 0, input - 1)); };
  Filter filter(output);
  for (int64_t i = 0; i < output; ++i) {
    const float centre = (static_cast<float>(i) + 0.5F) * step - step * translation;
    if (!(centre >= 0 && centre <= static_cast<float>(input))) continue;
    const int64_t last = index(std::floor(centre + reach - 0.5F));
    for (int64_t source = index(std::ceil(centre - reach - 0.5F)); source <= last; ++source) {
      const float distance = (static_cast<float>(source) + 0.5F - centre) * (1 / stretch);
      filter[i].push_back({source, kernel.weight(std::abs(distance))});
    }
    if (!normalize(filter[i])) filter[i].clear();
  }
  return filter;
}

Tensor resample(const Tensor& x, int axis, const Filter& filter) {
  const int64_t input = x.dim(axis);
  const int64_t output = std::ssize(filter);
  const int64_t inner = x.shape().slice(axis + 1).size();
  Shape shape = x.shape();
  shape.set(axis, output);
  Tensor y = Tensor::zeros(DType::float32, shape);
  parallel_ranges(y.size() / inner, inner * 4, [&](int64_t begin, int64_t end) {
    const float* slab = x.data<float>() + begin / output * input * inner;
    float* to = y.data<float>() + begin * inner;
    for (int64_t line = begin, position = begin % output; line < end; ++line, to += inner) {
      for (const Tap tap : filter[position]) {
        const float* from = slab + tap.source * inner;
        fill_lanes(to, inner, [&](int64_t i) { return to[i] + from[i] * tap.weight; });
      }
      if (++position == output) {
        position = 0;
        slab += input * inner;
      }
    }
  });
  return y;
}

}  // namespace thaw::core
