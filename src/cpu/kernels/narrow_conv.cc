#include "cpu/kernels/narrow_conv.h"

#include <cstring>

#include "base/parallel.h"
#include "base/shape.h"

namespace thaw::core::cpu {
namespace {

using simd::Step;

constexpr int64_t kWordBytes = 4;
constexpr int64_t kMostLanes = 16;
constexpr int64_t kTileRows = 6;
constexpr int64_t kMostRows = 240;              // of a task
constexpr int64_t kRowsOverCachedWeights = 48;  // whose rows of A and C then stay in the first-level cache
constexpr int64_t kCachedWeightBytes = 192 << 10;
constexpr int64_t kTasksPerThread = 4;
constexpr double kLeastSharedWork = 1 << 16;  // products of two words
constexpr uint8_t kSignBit = 0x80;

// GCC vectorises a loop at -O2 only if its length is known.
template <typename Work>
void in_blocks(int64_t count, const Work& work) {
  constexpr int64_t kBlock = 16;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t j = 0; j < kBlock; ++j) work(i + j);
  }
  for (; i < count; ++i) work(i);
}

template <typename Element>
void write_row(const Axis& axis, int64_t padded, int64_t channels, Element padding, const uint8_t* from,
               uint8_t flip, std::byte* row) {
  auto* to = reinterpret_cast<Element*>(row);
  Element* const end = to + padded * channels;
  if (from) {
    const int64_t count = axis.input * channels;
    to = std::fill_n(to, axis.before * channels, padding);
    if (sizeof(Element) == 2 || flip) {
      in_blocks(count, [=](int64_t i) { to[i] = static_cast<Element>(from[i] ^ flip); });
    } else {
      std::memcpy(to, from, count * sizeof(Element));
    }
    to += count;
  }
  std::fill(to, end, padding);
}

// One row of B from the `kCount` rows of weights that a step covers, and their share of the columns' sums.
template <int kCount>
void interleave(const std::array<const int8_t*, 4>& rows, int64_t width, uint32_t* to, int32_t* sums) {
  const int8_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
  constexpr uint32_t kMask = ~0U >> (32 - 32 / kCount);
  const auto bits = [](int8_t weight) { return static_cast<uint32_t>(int32_t{weight}) & kMask; };
  in_blocks(width, [&](int64_t i) {
    if constexpr (kCount == 1) to[i] = bits(a[i]), sums[i] += a[i];
    if constexpr (kCount == 2) to[i] = bits(a[i]) | bits(b[i]) << 16, sums[i] += a[i] + b[i];
    if constexpr (kCount == 4) {
      to[i] = bits(a[i]) | bits(b[i]) << 8 | bits(c[i]) << 16 | bits(d[i]) << 24;
      sums[i] += a[i] + b[i] + c[i] + d[i];
    }
  });
}

void for_each_panel(const PackedMatrices& b, FunctionRef<void(int64_t matrix, int64_t panel)> fill) {
  parallel_ranges(
      b.count() * b.panel_count(), b.matrix_size() / b.panel_count(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t panel = i % b.panel_count();
          std::memset(b.panel(i / b.panel_count(), panel), 0, b.depth() * b.padded_width(panel) * kWordBytes);
          fill(i / b.panel_count(), panel);
        }
      });
}

struct Split {
  int64_t row_blocks;
  int64_t panel_blocks;
};

// Each thread reads all the weights if rows are split, and all the input if panels are.
Split choose_split(int64_t rows, int64_t input_bytes, const PackedMatrices& b, int64_t threads) {
  const int64_t weight_bytes = b.count() * b.matrix_size() * kWordBytes;
  const int64_t panels = b.count() * b.panel_count();
  const int64_t tiles = ceil_div(rows, kTileRows);
  const int64_t blocks =
      ceil_div(rows, weight_bytes <= kCachedWeightBytes ? kRowsOverCachedWeights : kMostRows);
  if (threads == 1) return {blocks, 1};
  const int64_t wanted = threads * kTasksPerThread;
  const bool splits_panels = weight_bytes > 2 * input_bytes && panels >= threads;
  const int64_t row_blocks = splits_panels ? blocks : std::min(tiles, round_up(blocks, threads));
  return {row_blocks, std::min(panels, ceil_div(wanted, row_blocks))};
}

}  // namespace

NarrowConv NarrowConv::of_levels(const Geometry& g, int zero_point) {
  const bool is_depthwise = g.groups == g.in_channels && g.groups == g.out_channels;
  return {g, is_depthwise ? Step::channels : simd::int8_step(), zero_point};
}

NarrowConv::NarrowConv(const Geometry& geometry, Step step, int zero_point)
    : g_(geometry),
      step_(step),
      zero_point_(zero_point),
      element_bytes_(step == Step::halves  ? 4
                     : step == Step::pairs ? 2
                                           : 1) {
  pitches_[3] = g_.in_channels * element_bytes_;
  for (int i = 2; i >= 0; --i) {
    const Axis& axis = g_.axes[i];
    padded_[i] = axis.before + std::max(axis.input, axis.source(axis.output - 1, axis.size - 1) + 1);
    pitches_[i] = pitches_[i + 1] * padded_[i];
  }
  const auto& [depth, height, width] = g_.axes;
  const bool joins_row = step != Step::channels && g_.groups == 1 && width.dilation == 1;
  for (int64_t z = 0; z < depth.size; ++z) {
    for (int64_t y = 0; y < height.size; ++y) {
      for (int64_t x = 0; x < (joins_row ? 1 : width.size); ++x) {
        segments_.push_back(z * depth.dilation * pitches_[1] + y * height.dilation * pitches_[2] +
                            x * width.dilation * pitches_[3]);
      }
    }
  }
  segment_length_ = g_.in_channels / g_.groups * (joins_row ? width.size : 1);
  segment_steps_ = ceil_div(segment_length_ * element_bytes_, kWordBytes);
  const bool reads_too_much = step == Step::channels ? g_.in_channels % kMostLanes != 0
                                                     : segment_length_ * element_bytes_ % kWordBytes != 0;
  copies_input_ = step == Step::pairs || step == Step::signed_quads || reads_too_much ||
                  g_.batch * padded_[0] * padded_[1] * padded_[2] != g_.input_pixels();
}

PackedMatrices NarrowConv::pack(const int8_t* filter) const {
  const int64_t matrices = step_ == Step::channels ? 1 : g_.groups;
  const int64_t per_step = step_ == Step::channels ? 1 : kWordBytes / element_bytes_;
  const auto pack_step = per_step == 1 ? interleave<1> : per_step == 2 ? interleave<2> : interleave<4>;
  PackedMatrices b(matrices, 1 + std::ssize(segments_) * segment_steps_, g_.out_channels / matrices);
  const std::vector<int8_t> zeros(b.columns());
  for_each_panel(b, [&](int64_t matrix, int64_t panel) {
    auto* const sums = reinterpret_cast<int32_t*>(b.panel(matrix, panel));
    auto* to = reinterpret_cast<uint32_t*>(sums);
    const int8_t* from = filter + matrix * b.columns() + b.first_column(panel);
    const int64_t width = b.width(panel);
    const int64_t pitch = b.padded_width(panel);
    for (size_t segment = 0; segment < segments_.size(); ++segment) {
      for (int64_t k = 0; k < segment_length_; k += per_step) {
        std::array<const int8_t*, 4> rows{zeros.data(), zeros.data(), zeros.data(), zeros.data()};
        for (int64_t i = 0; i < std::min(per_step, segment_length_ - k); ++i, from += g_.out_channels)
          rows[i] = from;
        pack_step(rows, width, to += pitch, sums);
      }
    }
  });
  return b;
}

PackedMatrices NarrowConv::pack(const Float16* filter, bool is_transposed) const {
  const int64_t depth = std::ssize(segments_) * segment_length_;
  PackedMatrices b(g_.groups, ceil_div(depth, 2), g_.out_channels / g_.groups);
  for_each_panel(b, [&](int64_t matrix, int64_t panel) {
    auto* to = reinterpret_cast<Float16*>(b.panel(matrix, panel));
    const int64_t first = matrix * b.columns() + b.first_column(panel);
    const int64_t width = b.width(panel);
    const int64_t pitch = b.padded_width(panel);
    for (int64_t k = 0; k < depth; ++k, to += pitch) {
      if (is_transposed) {
        for (int64_t i = 0; i < width; ++i) to[i] = filter[(first + i) * depth + k];
      } else {
        std::copy_n(filter + k * g_.out_channels + first, width, to);
      }
    }
  });
  return b;
}

void NarrowConv::prepare_row(const std::byte* input, int64_t row, std::byte* prepared) const {
  const auto& [depth, height, width] = g_.axes;
  const int64_t plane = row / padded_[1];
  const int64_t y = row % padded_[1] - height.before;
  const int64_t z = plane % padded_[0] - depth.before;
  const int64_t length = width.input * g_.in_channels * (step_ == Step::halves ? kWordBytes : 1);
  const uint8_t* from = nullptr;
  if (y >= 0 && y < height.input && z >= 0 && z < depth.input) {
    from = reinterpret_cast<const uint8_t*>(input) +
           ((plane / padded_[0] * depth.input + z) * height.input + y) * length;
  }
  std::byte* to = prepared + row * pitches_[2];
  const uint8_t flip = step_ == Step::signed_quads ? kSignBit : 0;
  if (step_ == Step::pairs)
    return write_row(width, padded_[2], g_.in_channels, static_cast<int16_t>(zero_point_), from, flip, to);
  write_row(width, padded_[2], pitches_[3], static_cast<uint8_t>(zero_point_ ^ flip), from, flip, to);
}

void NarrowConv::find_rows(int64_t first, int64_t count, int64_t* offsets) const {
  const Axis& width = g_.axes[2];
  for (int64_t done = 0; done < count;) {
    int64_t rest = first + done;
    const int64_t run = std::min(count - done, width.output - rest % width.output);
    int64_t offset = 0;
    for (int i = 2; i >= 0; rest /= g_.axes[i--].output)
      offset += rest % g_.axes[i].output * g_.axes[i].stride * pitches_[i + 1];
    offset += rest * pitches_[0];
    for (int64_t i = 0; i < run; ++i) offsets[done++] = offset + i * width.stride * pitches_[3];
  }
}

void NarrowConv::run(const std::byte* input, const PackedMatrices& b, const simd::NarrowEpilogue& epilogue,
                     const BufferPool& scratch) const {
  const int64_t input_bytes = g_.batch * pitches_[0];
  std::shared_ptr<void> copy;
  if (copies_input_) {
    copy = scratch.allocate(input_bytes + kMostLanes);
    auto* prepared = static_cast<std::byte*>(copy.get());
    std::memset(prepared + input_bytes, 0, kMostLanes);
    parallel_ranges(input_bytes / pitches_[2], pitches_[2] / 2, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) prepare_row(input, row, prepared);
    });
    input = prepared;
  }

  const int64_t rows = g_.output_pixels();
  const int64_t panels = b.count() * b.panel_count();
  // A few rows cost as much as a tile, as they wait for the weights.
  const double work =
      static_cast<double>(std::max<int64_t>(rows, 4)) * static_cast<double>(b.count()) *
      static_cast<double>(b.matrix_size() * (step_ == Step::halves ? 2 : 1) + 8 * b.columns());
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(work / kLeastSharedWork / 2, 1, parallel_threads()));
  const Split split = choose_split(rows, input_bytes, b, threads);
  const int64_t tiles = ceil_div(rows, kTileRows);
  const auto weights_of = [&](int64_t i) {
    return reinterpret_cast<const std::byte*>(b.panel(i / b.panel_count(), i % b.panel_count()));
  };

  const auto run_task = [&](int64_t task) {
    const int64_t row_block = task / split.panel_blocks;
    const int64_t panel_block = task % split.panel_blocks;
    const int64_t first_row = tiles * row_block / split.row_blocks * kTileRows;
    std::array<int64_t, kMostRows> a_rows;
    simd::NarrowPanel pass{
        .step = step_,
        .rows = std::min(rows, tiles * (row_block + 1) / split.row_blocks * kTileRows) - first_row,
        .a_rows = a_rows.data(),
        .segments = segments_.data(),
        .segment_count = std::ssize(segments_),
        .segment_steps = segment_steps_,
        .a_offset = (step_ == Step::signed_quads ? kSignBit : 0) - zero_point_,
        .first_row = first_row,
        .row_length = g_.out_channels,
        .epilogue = &epilogue};
    find_rows(first_row, pass.rows, a_rows.data());
    const int64_t end = panels * (panel_block + 1) / split.panel_blocks;
    for (int64_t i = panels * panel_block / split.panel_blocks; i < end; ++i) {
      const int64_t matrix = i / b.panel_count();
      const int64_t panel = i % b.panel_count();
      pass.a = input + matrix * (pitches_[3] / b.count());
      pass.b = weights_of(i);
      pass.columns = b.width(panel);
      pass.first_column = matrix * b.columns() + b.first_column(panel);
      pass.upcoming = i + 1 < panels && pass.rows > kTileRows ? weights_of(i + 1) : nullptr;
      pass.upcoming_bytes = b.depth() * b.padded_width(panel) * kWordBytes;
      simd::multiply_narrow_panel(pass);
    }
  };
  const int64_t tasks = split.row_blocks * split.panel_blocks;
  if (threads > 1) return parallel_for(tasks, run_task);
  for (int64_t task = 0; task < tasks; ++task) run_task(task);
}

void pool_levels(const Geometry& g, bool averages, const uint8_t* input, uint8_t* output) {
  const Axis& depth = g.axes[0];
  const Axis& height = g.axes[1];
  const Axis& width = g.axes[2];
  const int64_t length = width.output * g.in_channels;
  parallel_ranges(g.output_pixels() / width.output, length * g.taps() / 8, [&](int64_t begin, int64_t end) {
    std::vector<const uint8_t*> sources;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t plane = row / height.output;
      sources.clear();
      for (int64_t i = 0; i < depth.size * height.size; ++i) {
        const int64_t z = depth.source(plane % depth.output, i / height.size);
        const int64_t y = height.source(row % height.output, i % height.size);
        if (z < 0 || z >= depth.input || y < 0 || y >= height.input) continue;
        sources.push_back(input + ((plane / depth.output * depth.input + z) * height.input + y) *
                                      width.input * g.in_channels);
      }
      simd::pool_level_row(
          {averages, sources.data(), std::ssize(sources), width, g.in_channels, output + row * length});
    }
  });
}

}  // namespace thaw::core::cpu
