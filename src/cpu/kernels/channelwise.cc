#include "cpu/kernels/channelwise.h"

#include <vector>

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/simd/api.h"
#include "cpu/kernels/simd/depthwise.h"

namespace thaw::core::cpu {
namespace {

// The taps of an output position that fall inside the input.
std::pair<int64_t, int64_t> inside_taps(const Axis& axis, int64_t position) {
  const int64_t origin = axis.source(position, 0);
  return {ceil_div(std::max<int64_t>(0, -origin), axis.dilation),
          std::min(axis.size, ceil_div(std::max<int64_t>(0, axis.input - origin), axis.dilation))};
}

void for_each_row(const Geometry& g, const float* input, float* output,
                  FunctionRef<void(const simd::WindowRow&)> run) {
  const Axis& depth = g.axes[0];
  const Axis& height = g.axes[1];
  const Axis& width = g.axes[2];
  const int64_t row_size = width.output * g.in_channels;
  const int64_t cost = row_size * std::min<int64_t>(g.taps(), 1024) / 4;
  parallel_ranges(g.batch * depth.output * height.output, cost, [&](int64_t begin, int64_t end) {
    std::vector<simd::WindowRow::Source> sources;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t y = row % height.output;
      const int64_t z = row / height.output % depth.output;
      const int64_t image = row / height.output / depth.output;
      const auto [first_z, end_z] = inside_taps(depth, z);
      const auto [first_y, end_y] = inside_taps(height, y);
      sources.clear();
      for (int64_t tap_z = first_z; tap_z < end_z; ++tap_z) {
        for (int64_t tap_y = first_y; tap_y < end_y; ++tap_y) {
          const int64_t source =
              (image * depth.input + depth.source(z, tap_z)) * height.input + height.source(y, tap_y);
          sources.push_back(
              {input + source * width.input * g.in_channels, (tap_z * height.size + tap_y) * width.size});
        }
      }
      run({sources.data(), std::ssize(sources), width, g.in_channels, output + row * row_size});
    }
  });
}

int64_t group_size(const Geometry& g) { return g.in_channels / g.groups; }

bool runs_in_strips(const Geometry& g) {
  return g.is_planar() && simd::has_depthwise_rows(g.axes[2], g.in_channels, group_size(g));
}

void depthwise_in_strips(const Geometry& g, const float* input, const PackedMatrices& filter,
                         const Epilogue& epilogue, float* output) {
  constexpr int64_t kBandFloats = 32 << 10;  // the activation should find them in the cache
  const Axis& height = g.axes[1];
  const Axis& width = g.axes[2];
  const int64_t row_size = width.output * g.in_channels;
  const int64_t band_rows = std::max<int64_t>(4, kBandFloats / row_size);
  parallel_ranges(g.batch * height.output, row_size * filter.depth() / 8, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t image = begin / height.output;
      const int64_t row = begin % height.output;
      const int64_t rows = std::min({end - begin, height.output - row, band_rows});
      const int64_t offset = image * height.output * row_size;
      simd::depthwise_rows(
          {input + image * height.input * width.input * g.in_channels,
           output + offset,
           height,
           width,
           row,
           row + rows,
           g.in_channels,
           group_size(g),
           filter.panel(0, 0),
           {epilogue.bias, epilogue.residual ? epilogue.residual + offset : nullptr, epilogue.activation}});
      begin += rows;
    }
  });
}

}  // namespace

bool suits_depthwise(const Geometry& g) {
  return g.in_channels == g.out_channels && (group_size(g) == 1 || (g.groups > 1 && runs_in_strips(g)));
}

PackedMatrices pack_depthwise_filter(const Geometry& g, const float* filter, const float* scale) {
  PackedMatrices packed(1, g.taps() * group_size(g), g.in_channels, nullptr,
                        PackedMatrices::Panels::whole_width);
  packed.pack({filter, 0, g.in_channels, 1, scale});
  return packed;
}

void depthwise_conv(const Geometry& geometry, const float* input, const PackedMatrices& filter,
                    const Epilogue& epilogue, float* output) {
  if (runs_in_strips(geometry)) return depthwise_in_strips(geometry, input, filter, epilogue, output);
  for_each_row(geometry, input, output, [&](const simd::WindowRow& row) {
    const float* residual = epilogue.residual ? epilogue.residual + (row.output - output) : nullptr;
    simd::depthwise_row(row, filter.panel(0, 0), {epilogue.bias, residual, epilogue.activation});
  });
}

void max_pool(const Geometry& geometry, bool pads_with_zeros, const float* input, float* output) {
  const int64_t least_taps = pads_with_zeros ? geometry.taps() : 0;
  for_each_row(geometry, input, output,
               [&](const simd::WindowRow& row) { simd::max_pool_row(row, least_taps); });
}

void average_pool(const Geometry& geometry, bool pads_with_zeros, const float* input, float* output) {
  const int64_t least_taps = pads_with_zeros ? geometry.taps() : 0;
  for_each_row(geometry, input, output,
               [&](const simd::WindowRow& row) { simd::average_pool_row(row, least_taps); });
}

}  // namespace thaw::core::cpu
