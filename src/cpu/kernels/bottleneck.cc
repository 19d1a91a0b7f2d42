#include "cpu/kernels/bottleneck.h"

#include <cstring>

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/caches.h"
#include "cpu/kernels/channelwise.h"
#include "cpu/kernels/conv.h"
#include "cpu/kernels/scratch.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kLeastWideFloats = 64 << 10;  // a smaller tensor stays in the cache anyway
constexpr int64_t kMostWeights = 160 << 10;     // every band reads them all
// A strip repeats the rows of the expansion that it shares with its neighbours, so it should not be short.
constexpr int64_t kLeastStripRows = 3;
constexpr int64_t kRowsWorthStealing = 14;

int64_t input_row_size(const Geometry& g) { return g.axes[2].input * g.in_channels; }
int64_t output_row_size(const Geometry& g) { return g.axes[2].output * g.out_channels; }

// Some output rows of one image as a convolution of their own, over the input rows that they read.
struct Band {
  Band(const Geometry& whole, int64_t first, int64_t end) : geometry(whole) {
    Axis& rows = geometry.axes[1];
    first_input = std::max<int64_t>(0, rows.source(first, 0));
    end_input = std::min(rows.input, rows.source(end - 1, rows.size - 1) + 1);
    rows.before = first_input - rows.source(first, 0);
    rows.input = end_input - first_input;
    rows.output = end - first;
    geometry.batch = 1;
  }

  Geometry geometry;
  int64_t first_input, end_input;
};

// The output rows from `first` up to `end` of one image.
void run_strip(const std::array<BottleneckStage, 3>& stages, const float* input, const float* residual,
               float* output, int64_t first, int64_t end, const BufferPool& scratch) {
  const auto& [expand, depthwise, project] = stages;
  const Axis& rows = depthwise.geometry.axes[1];
  const int64_t wide_row = input_row_size(depthwise.geometry);
  const int64_t mixed_row = output_row_size(depthwise.geometry);
  const int64_t bands = ceil_div(
      end - first, std::max<int64_t>(1, second_level_floats() / 4 / (rows.stride * wide_row + mixed_row)));
  const int64_t band_rows = ceil_div(end - first, bands);
  const int64_t wide_size = round_up(
      std::min(rows.input, rows.source(band_rows - 1, rows.size - 1) + rows.before + 1) * wide_row, 16);
  float* const wide = thread_scratch(wide_size + band_rows * mixed_row);
  float* const mixed = wide + wide_size;

  int64_t first_held = 0;  // the rows of the expansion that `wide` has
  int64_t end_held = 0;
  for (int64_t row = first; row < end; row += band_rows) {
    const int64_t end_row = std::min(row + band_rows, end);
    const Band band(depthwise.geometry, row, end_row);
    const int64_t kept = std::max<int64_t>(0, end_held - band.first_input);
    if (kept > 0)
      std::memmove(wide, wide + (band.first_input - first_held) * wide_row, kept * wide_row * sizeof(float));
    first_held = band.first_input;
    end_held = band.end_input;
    if (first_held + kept < end_held) {
      const Band fresh(expand.geometry, first_held + kept, end_held);
      direct_conv(fresh.geometry, input + fresh.first_input * input_row_size(expand.geometry), *expand.filter,
                  expand.epilogue, wide + kept * wide_row, scratch);
    }
    depthwise_conv(band.geometry, wide, *depthwise.filter, depthwise.epilogue, mixed);
    const int64_t offset = row * output_row_size(project.geometry);
    direct_conv(Band(project.geometry, row, end_row).geometry, mixed, *project.filter,
                {project.epilogue.bias, residual ? residual + offset : nullptr, project.epilogue.activation},
                output + offset, scratch);
  }
}

bool is_pointwise(const Geometry& g) {
  return g.groups == 1 && std::ranges::all_of(g.axes, [](const Axis& axis) {
           return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
         });
}

// Two-dimensional, and no row of the output is made of padding alone.
bool has_bands(const Geometry& g) {
  const Axis& rows = g.axes[1];
  return g.is_planar() && rows.source(0, rows.size - 1) >= 0 && rows.source(rows.output - 1, 0) < rows.input;
}

}  // namespace

bool suits_bottleneck(const Geometry& expand, const Geometry& depthwise, const Geometry& project) {
  const int64_t wide = depthwise.in_channels;
  const bool reads_a_picture = expand.groups == 1 && expand.in_channels <= 4 && suits_direct_conv(expand);
  return (is_pointwise(expand) || reads_a_picture) && depthwise.groups == wide &&
         depthwise.out_channels == wide && is_pointwise(project) && has_bands(expand) &&
         has_bands(depthwise) && depthwise.axes[1].output >= 4 * kLeastStripRows &&
         depthwise.input_pixels() * wide >= kLeastWideFloats &&
         wide * (expand.taps() * expand.in_channels + project.out_channels) <= kMostWeights;
}

void bottleneck(const std::array<BottleneckStage, 3>& stages, const float* input, float* output,
                const BufferPool& scratch) {
  const Geometry& first = stages.front().geometry;
  const Geometry& last = stages.back().geometry;
  const float* residual = stages.back().epilogue.residual;
  const int64_t rows = last.axes[1].output;
  const int64_t for_each_thread = ceil_div(parallel_threads(), last.batch);
  const int64_t extra =
      parallel_threads() > 1 ? std::clamp<int64_t>(rows / for_each_thread / kRowsWorthStealing, 1, 4) : 1;
  const int64_t strips = std::min(for_each_thread * extra, rows / kLeastStripRows);
  parallel_for(last.batch * strips, [&](int64_t task) {
    const int64_t image = task / strips;
    const int64_t strip = task % strips;
    const int64_t offset = image * rows * output_row_size(last);
    run_strip(stages, input + image * first.axes[1].input * input_row_size(first),
              residual ? residual + offset : nullptr, output + offset, rows * strip / strips,
              rows * (strip + 1) / strips, scratch);
  });
}

}  // namespace thaw::core::cpu
