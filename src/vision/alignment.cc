#include "vision/alignment.h"

#include <cmath>
#include <map>

namespace thaw::core {
namespace {

constexpr int64_t kMostBlocks = 32;  // along an axis
constexpr int64_t kShortestBlock = 4;
constexpr std::array kGreyWeights{0.299, 0.587, 0.114};

// Libraries differ in where they sample, and in whether they smooth before they shrink.
enum class Sampling { bilinear, area, bilinear_from_corner, nearest, nearest_from_corner };

// The weights of a block's pixels along one axis.
using Weights = std::vector<std::pair<int64_t, double>>;
// For each channel, the mean of each block.
using Means = std::array<std::vector<double>, 3>;

// Calls `add(weights, i)` for each of the span's pixels, with the weights of its block.
template <typename Add>
std::vector<Weights> block_weights(const AxisSpan& span, const Add& add) {
  const int64_t blocks =
      std::clamp(span.count / kShortestBlock, std::min(span.count, kShortestBlock), kMostBlocks);
  std::vector<Weights> all;
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block * span.count / blocks;
    const int64_t last = (block + 1) * span.count / blocks;
    std::map<int64_t, double> sums;
    for (int64_t i = first; i < last; ++i) add(sums, i);
    all.emplace_back(sums.begin(), sums.end());
    for (auto& entry : all.back()) entry.second /= static_cast<double>(last - first);
  }
  return all;
}

std::vector<Weights> array_weights(const AxisSpan& span) {
  return block_weights(span, [&](auto& sums, int64_t i) { sums[span.start + i] = 1; });
}

std::vector<Weights> picture_weights(const AxisSpan& span, int64_t length, Sampling sampling) {
  const double step = span.length / static_cast<double>(span.count);
  return block_weights(span, [&](auto& sums, int64_t i) {
    const auto add = [&](double pixel, double weight) {
      sums[std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, length - 1)] += weight;
    };
    const double corner = span.from + static_cast<double>(i) * step;
    if (sampling == Sampling::nearest) return add(std::floor(corner + step / 2), 1);
    if (sampling == Sampling::nearest_from_corner) return add(std::floor(corner), 1);
    // Bilinear interpolation is the mean over the width of one pixel.
    const double width = sampling == Sampling::area ? step : 1;
    const double start = sampling == Sampling::bilinear ? corner + (step - 1) / 2 : corner;
    for (double pixel = std::floor(start); pixel < start + width; ++pixel)
      add(pixel, (std::min(pixel + 1, start + width) - std::max(pixel, start)) / width);
  });
}

template <typename Read>
Means block_means(const std::vector<Weights>& rows, const std::vector<Weights>& columns, int64_t channels,
                  const Read& read) {
  Means means;
  for (const Weights& down : rows) {
    for (const Weights& across : columns) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        double sum = 0;
        for (const auto& [y, row_weight] : down) {
          for (const auto& [x, weight] : across) sum += row_weight * weight * read(y, x, channel);
        }
        means[channel].push_back(sum);
      }
    }
  }
  return means;
}

Means picture_means(const Tensor& picture, const Framing& framing, Sampling sampling, bool is_grey) {
  const uint8_t* samples = picture.data<uint8_t>();
  const int64_t width = picture.dim(1);
  Means means = block_means(
      picture_weights(framing.rows, picture.dim(0), sampling),
      picture_weights(framing.columns, width, sampling), 3,
      [&](int64_t y, int64_t x, int64_t channel) { return samples[(y * width + x) * 3 + channel]; });
  for (size_t i = 0; is_grey && i < means[0].size(); ++i) {
    means[0][i] = means[2][i] =
        kGreyWeights[0] * means[0][i] + kGreyWeights[1] * means[1][i] + kGreyWeights[2] * means[2][i];
  }
  return means;
}

Alignment fit(const Means& samples, const Means& values, int64_t channels, bool is_reversed) {
  Alignment result{.misfit = 0};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::vector<double>& xs = samples[is_reversed ? 2 - channel : channel];
    const std::vector<double>& ys = values[channel];
    const auto mean_of = [&](auto term) {
      double sum = 0;
      for (size_t i = 0; i < xs.size(); ++i) sum += term(xs[i], ys[i]);
      return sum / static_cast<double>(xs.size());
    };
    const double mean_x = mean_of([](double x, double) { return x; });
    const double mean_y = mean_of([](double, double y) { return y; });
    const double xx = mean_of([&](double x, double) { return (x - mean_x) * (x - mean_x); });
    const double xy = mean_of([&](double x, double y) { return (x - mean_x) * (y - mean_y); });
    const double yy = mean_of([&](double, double y) { return (y - mean_y) * (y - mean_y); });
    const double slope = xx > 1e-9 ? xy / xx : 0;
    result.channels[channel] = {slope, mean_y - slope * mean_x, mean_x, std::sqrt(xx)};
    // A channel that is flat in both tells nothing, and one that is flat in the array alone is wrong.
    const bool is_flat = yy <= 1e-12 * (1 + mean_y * mean_y);
    result.misfit += (is_flat ? (xx > 1 ? 1 : 0) : 1 - slope * xy / yy) / static_cast<double>(channels);
  }
  return result;
}

}  // namespace

std::array<Alignment, 2> align(const Tensor& picture, const Planes& array, const Framing& framing) {
  const Means values =
      block_means(array_weights(framing.rows), array_weights(framing.columns), array.channels,
                  [&](int64_t y, int64_t x, int64_t channel) { return array.at(y, x, channel); });
  std::array<Alignment, 2> best;
  for (const Sampling sampling : {Sampling::bilinear, Sampling::area, Sampling::bilinear_from_corner,
                                  Sampling::nearest, Sampling::nearest_from_corner}) {
    const Means samples = picture_means(picture, framing, sampling, array.channels == 1);
    for (const bool is_reversed : {false, true}) {
      const Alignment alignment = fit(samples, values, array.channels, is_reversed);
      if (alignment.misfit < best[is_reversed].misfit) best[is_reversed] = alignment;
    }
  }
  return best;
}

}  // namespace thaw::core
