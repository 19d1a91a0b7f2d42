#include "cpu/kernels/winograd.h"

#include <numeric>

#include "base/parallel.h"
#include "base/shape.h"
#include "cpu/kernels/caches.h"
#include "cpu/kernels/gemm.h"
#include "cpu/kernels/scratch.h"
#include "cpu/kernels/simd/api.h"

namespace thaw::core::cpu {
namespace {

// A block of patches is transformed, multiplied and transformed back before the next, so that it stays in the
// cache. Each block reads all the weights, so it must not be too small either.
constexpr int64_t kMostPatches = 96;
constexpr int64_t kCachedWeights = 64 << 10;
constexpr int64_t kPatchesToHideMemory = 36;
constexpr int64_t kMostColumns = 256;  // transformed back at a time
// Keeps the positions of a patch out of each other's cache sets.
constexpr int64_t kPositionSkew = kCacheLine / sizeof(float);

int64_t positions_of(int tile) { return int64_t{tile + 2} * (tile + 2); }

// A dilated convolution is a plain one on each remainder of the dilation, so a patch's pixels are that far
// apart.
int64_t patches_along(const Axis& axis, int tile) {
  const int64_t span = tile * axis.dilation;
  return axis.output / span * axis.dilation + std::min(axis.output % span, axis.dilation);
}

int64_t patch_start(const Axis& axis, int tile, int64_t index) {
  return index / axis.dilation * tile * axis.dilation + index % axis.dilation;
}

int64_t patch_holding(const Axis& axis, int tile, int64_t pixel) {
  return pixel / (tile * axis.dilation) * axis.dilation + pixel % axis.dilation;
}

int64_t count_patches(const Geometry& g, int tile) {
  return g.batch * g.axes[0].output * patches_along(g.axes[1], tile) * patches_along(g.axes[2], tile);
}

// In cycles of one core; `tile` 0 is the direct convolution. It ignores the number of threads, so that the
// answers do not depend on it.
double estimate_cost(const Geometry& g, int tile) {
  constexpr double kWeightsPerCycle = 1;     // from memory, where a large model's weights are
  constexpr double kCyclesPerTransform = 3;  // of one vector at one position
  const int64_t lanes = simd::target().lanes;
  const auto in_vectors = static_cast<double>(g.axes[0].size * ceil_div(g.in_channels, lanes));
  const auto out_vectors = static_cast<double>(ceil_div(g.out_channels, lanes));
  const auto positions = static_cast<double>(tile ? positions_of(tile) : 9);
  const auto rows = static_cast<double>(tile ? count_patches(g, tile) : g.output_pixels());
  const double weight_vectors = positions * static_cast<double>(g.axes[0].size * g.in_channels) * out_vectors;
  const double multiplying = rows * weight_vectors / 2;
  const double fetching = weight_vectors * static_cast<double>(lanes) / kWeightsPerCycle;
  const double transforming =
      tile ? rows * positions * (in_vectors + 2 * out_vectors) * kCyclesPerTransform : 0;
  // Fetching overlaps with multiplying, but more weights also cost memory and time to load.
  return std::max(multiplying, fetching) + fetching / 4 + transforming;
}

// The `size` by `size` pixels from (y, x) on, in planes of that height and width.
simd::Patch locate(const Geometry& g, int64_t plane, int64_t y, int64_t x, int size, int64_t height,
                   int64_t width, int64_t channels) {
  const auto within = [&](int64_t distance, int axis) {
    const int64_t dilation = g.axes[axis].dilation;
    if (dilation > 1 && distance > 0) distance = ceil_div(distance, dilation);
    return static_cast<int8_t>(std::clamp<int64_t>(distance, 0, size));
  };
  return {((plane * height + y) * width + x) * channels, within(-y, 1), within(height - y, 1), within(-x, 2),
          within(width - x, 2)};
}

// The numbers of the patches that hold a wanted pixel, in every image.
Ints find_patches(const Geometry& g, int tile, std::span<const uint8_t> wanted) {
  const auto& [depth, height, width] = g.axes;
  const int64_t across = patches_along(width, tile);
  const int64_t down = patches_along(height, tile);
  std::vector<uint8_t> is_needed(depth.output * down * across);
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    if (!wanted[i]) continue;
    const int64_t row = i / width.output;
    const int64_t patch_row = row / height.output * down + patch_holding(height, tile, row % height.output);
    is_needed[patch_row * across + patch_holding(width, tile, i % width.output)] = 1;
  }
  Ints numbers;
  for (int64_t patch = 0; patch < count_patches(g, tile); ++patch) {
    if (is_needed[patch % is_needed.size()]) numbers.push_back(patch);
  }
  return numbers;
}

class Block {
 public:
  // `count` of the `chosen` patches, or of all if that is empty.
  Block(const Geometry& g, int tile, const Ints& chosen, int64_t first, int64_t count)
      : g_(g), tile_(tile), count_(count) {
    const auto& [depth, height, width] = g.axes;
    const int64_t across = patches_along(width, tile);
    const int64_t down = patches_along(height, tile);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t patch = chosen.empty() ? first + i : chosen[first + i];
      const int64_t row = patch / across;
      const int64_t x = patch_start(width, tile, patch % across);
      const int64_t y = patch_start(height, tile, row % down);
      planes_[i] = row / down;
      inputs_[i] = locate(g, 0, y - height.before, x - width.before, tile + 2, height.input, width.input,
                          g.in_channels);
      outputs_[i] = locate(g, planes_[i], y, x, tile, height.output, width.output, g.out_channels);
    }
  }

  void run(const float* input, const PackedMatrices& filter, int64_t first_panel, int64_t end_panel,
           const Epilogue& epilogue, float* output) const {
    const int64_t panel_step =
        std::max<int64_t>(1, kMostColumns / filter.padded_width(filter.panel_count() - 1));
    const simd::PatchTransform in = transform(nullptr, g_.axes[2].input, g_.in_channels, filter.depth());
    const int64_t most_columns = std::min(g_.out_channels, kMostColumns);
    const int64_t in_floats = filter.count() * in.position_step;
    float* transformed =
        thread_scratch(in_floats + filter.count() * transform(nullptr, 0, 0, most_columns).position_step);
    float* products = transformed + in_floats;
    transform_planes(in, input, transformed);

    for (int64_t panel = first_panel; panel < end_panel; panel += panel_step) {
      const int64_t end = std::min(panel + panel_step, end_panel);
      const int64_t column = filter.first_column(panel);
      const int64_t columns = std::min(filter.first_column(end), filter.columns()) - column;
      const simd::PatchTransform out =
          transform(outputs_.data(), g_.axes[2].output, g_.out_channels, columns);
      multiply_positions(in, transformed, filter, panel, end, out, products);
      simd::winograd_output(out, products, output + column,
                            {epilogue.bias ? epilogue.bias + column : nullptr,
                             epilogue.residual ? epilogue.residual + column : nullptr, epilogue.activation});
    }
  }

 private:
  simd::PatchTransform transform(const simd::Patch* patches, int64_t width, int64_t pixel_step,
                                 int64_t channels) const {
    const int64_t patch_step = round_up(channels, simd::target().lanes);
    const int64_t position_step = round_up(count_ * patch_step, 2 * kPositionSkew) + kPositionSkew;
    return {tile_,
            patches,
            count_,
            g_.axes[1].dilation * width * pixel_step,
            g_.axes[2].dilation * pixel_step,
            channels,
            patch_step,
            position_step};
  }

  // The taps along the depth are further channels.
  void transform_planes(simd::PatchTransform in, const float* input, float* transformed) const {
    const auto& [depth, height, width] = g_.axes;
    std::array<simd::Patch, kMostPatches> patches;
    in.patches = patches.data();
    in.channels = g_.in_channels;
    for (int64_t tap = 0; tap < depth.size; ++tap) {
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t z = depth.source(planes_[i] % depth.output, tap);
        patches[i] = z >= 0 && z < depth.input ? inputs_[i] : simd::Patch{};
        patches[i].offset +=
            (planes_[i] / depth.output * depth.input + z) * height.input * width.input * g_.in_channels;
      }
      simd::winograd_input(in, input, transformed + tap * g_.in_channels);
    }
  }

  void multiply_positions(const simd::PatchTransform& in, const float* transformed,
                          const PackedMatrices& filter, int64_t first_panel, int64_t end_panel,
                          const simd::PatchTransform& out, float* products) const {
    std::array<int64_t, kMostPatches> a_rows;
    std::array<int64_t, kMostPatches> c_rows;
    for (int64_t i = 0; i < count_; ++i) {
      a_rows[i] = i * in.patch_step;
      c_rows[i] = i * out.patch_step;
    }
    simd::PanelProduct pass{.rows = count_,
                            .a_rows = a_rows.data(),
                            .segments = kOneSegment.data(),
                            .segment_count = 1,
                            .segment_depth = filter.depth(),
                            .c_rows = c_rows.data()};
    for (int64_t position = 0; position < filter.count(); ++position) {
      pass.a = transformed + position * in.position_step;
      pass.c = products + position * out.position_step;
      pass.b = filter.panel(position, first_panel);
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        pass.columns = filter.padded_width(panel);
        pass.upcoming_size = filter.depth() * pass.columns;
        pass.upcoming = panel + 1 < end_panel ? pass.b + pass.upcoming_size
                                              : filter.panel((position + 1) % filter.count(), first_panel);
        simd::multiply_panel(pass);
        pass.b = pass.upcoming;
        pass.c += pass.columns;
      }
    }
  }

  const Geometry& g_;
  int tile_;
  int64_t count_;
  std::array<int64_t, kMostPatches> planes_;      // of the output
  std::array<simd::Patch, kMostPatches> inputs_;  // within a plane
  std::array<simd::Patch, kMostPatches> outputs_;
};

}  // namespace

bool suits_winograd(const Geometry& g) {
  const auto has_three_taps = [](const Axis& axis) { return axis.size == 3 && axis.stride == 1; };
  return g.groups == 1 && has_three_taps(g.axes[1]) && has_three_taps(g.axes[2]) &&
         (g.axes[0].size == 1 || g.in_channels % simd::target().lanes == 0);
}

int choose_winograd_tile(const Geometry& geometry) {
  if (!suits_winograd(geometry)) return 0;
  return std::ranges::min({0, 2, 4}, {}, [&](int tile) { return estimate_cost(geometry, tile); });
}

PackedMatrices pack_winograd_filter(const Geometry& g, int tile, const float* filter, const float* scale) {
  constexpr int64_t kStripRows = 16;  // read across all the panels, so that the filter is read in order
  PackedMatrices packed(positions_of(tile), g.axes[0].size * g.in_channels, g.out_channels);
  const int64_t tap_step = g.in_channels * g.out_channels;
  const int64_t strips = ceil_div(g.in_channels, kStripRows);
  const int64_t cost = packed.count() * kStripRows * g.out_channels / 4;
  parallel_ranges(g.axes[0].size * strips, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t plane = i / strips;
      const int64_t row = i % strips * kStripRows;
      for (int64_t panel = 0; panel < packed.panel_count(); ++panel) {
        const int64_t column = packed.first_column(panel);
        simd::winograd_filter(
            tile, filter + plane * 9 * tap_step + row * g.out_channels + column, tap_step, g.out_channels,
            std::min(kStripRows, g.in_channels - row), packed.width(panel), scale ? scale + column : nullptr,
            packed.panel(0, panel) + (plane * g.in_channels + row) * packed.padded_width(panel),
            packed.matrix_size());
      }
    }
  });
  return packed;
}

void winograd_conv(const Geometry& g, int tile, const float* input, const PackedMatrices& filter,
                   const Epilogue& epilogue, float* output, std::span<const uint8_t> wanted) {
  const Ints chosen = wanted.empty() ? Ints() : find_patches(g, tile, wanted);
  const int64_t patches = wanted.empty() ? count_patches(g, tile) : std::ssize(chosen);
  if (patches == 0) return;
  const int64_t threads = parallel_threads();
  const bool weights_stay_cached = filter.count() * filter.matrix_size() <= kCachedWeights;
  const int64_t least = weights_stay_cached ? 2 * simd::kTileRows : kPatchesToHideMemory;
  const int64_t fitting = second_level_floats() / 2 /
                          (filter.count() * (filter.depth() + std::min(g.out_channels, kMostColumns)));
  const int64_t most = std::clamp(fitting / simd::kTileRows * simd::kTileRows, least * 3 / 2, kMostPatches);
  int64_t blocks = ceil_div(patches, most);
  if (patches / round_up(blocks, threads) >= least * 2 / 3) blocks = round_up(blocks, threads);
  // With many threads, reading the weights once more is better than leaving one idle.
  blocks = std::max(blocks, std::min(threads / filter.panel_count(), ceil_div(patches, simd::kTileRows)));
  // Too few patches to go round: the threads share out the output channels, and each transforms the input.
  const int64_t splits =
      blocks % threads == 0 ? 1 : std::min(filter.panel_count(), threads / std::gcd(blocks, threads));
  parallel_for(blocks * splits, [&](int64_t task) {
    const int64_t block = task / splits;
    const int64_t split = task % splits;
    const int64_t first = patches * block / blocks;
    Block(g, tile, chosen, first, patches * (block + 1) / blocks - first)
        .run(input, filter, filter.panel_count() * split / splits,
             filter.panel_count() * (split + 1) / splits, epilogue, output);
  });
}

}  // namespace thaw::core::cpu
