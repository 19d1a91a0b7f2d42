#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// The one-dimensional transforms of F(kTile, 3), which the functions below apply along both axes.
template <int kTile>
struct Transforms;

// Interpolates at 0, 1, -1 and infinity.
template <>
struct Transforms<2> {
  static HWY_INLINE void input(const Vec (&d)[4], Vec (&to)[4]) {
    to[0] = d[0] - d[2];
    to[1] = d[2] + d[1];
    to[2] = d[2] - d[1];
    to[3] = d[3] - d[1];
  }
  static HWY_INLINE void filter(const Vec (&g)[3], Vec (&to)[4]) {
    const Vec even = g[0] + g[2];
    to[0] = g[0];
    to[1] = (even + g[1]) * splat(0.5F);
    to[2] = (even - g[1]) * splat(0.5F);
    to[3] = g[2];
  }
  static HWY_INLINE void output(const Vec (&m)[4], Vec (&to)[2]) {
    to[0] = m[0] + m[1] + m[2];
    to[1] = m[1] - m[2] + m[3];
  }
};

// Interpolates at 0, ±a, ±b and infinity, with a = 1/√2 and b = √2: these lose less to
// rounding as ±1 and ±2 do, for the same arithmetic.
template <>
struct Transforms<4> {
  static constexpr float kA = 0.70710678118654752F;
  static constexpr float kB = 1.41421356237309505F;

  static HWY_INLINE void input(const Vec (&d)[6], Vec (&to)[6]) {
    const Vec even_a = hn::NegMulAdd(splat(2), d[2], d[4]);
    const Vec odd_a = hn::NegMulAdd(splat(2), d[1], d[3]);
    const Vec even_b = hn::NegMulAdd(splat(0.5F), d[2], d[4]);
    const Vec odd_b = hn::NegMulAdd(splat(0.5F), d[1], d[3]);
    to[0] = hn::NegMulAdd(splat(2.5F), d[2], d[0] + d[4]);
    to[1] = hn::MulAdd(splat(kA), odd_a, even_a);
    to[2] = hn::NegMulAdd(splat(kA), odd_a, even_a);
    to[3] = hn::MulAdd(splat(kB), odd_b, even_b);
    to[4] = hn::NegMulAdd(splat(kB), odd_b, even_b);
    to[5] = hn::NegMulAdd(splat(2.5F), d[3], d[1] + d[5]);
  }
  static HWY_INLINE void filter(const Vec (&g)[3], Vec (&to)[6]) {
    const Vec even_a = hn::MulAdd(splat(0.5F), g[2], g[0]);
    const Vec even_b = hn::MulAdd(splat(2), g[2], g[0]);
    to[0] = g[0];
    to[1] = hn::MulAdd(splat(kA), g[1], even_a) * splat(-2.0F / 3);
    to[2] = hn::NegMulAdd(splat(kA), g[1], even_a) * splat(-2.0F / 3);
    to[3] = hn::MulAdd(splat(kB), g[1], even_b) * splat(1.0F / 6);
    to[4] = hn::NegMulAdd(splat(kB), g[1], even_b) * splat(1.0F / 6);
    to[5] = g[2];
  }
  static HWY_INLINE void output(const Vec (&m)[6], Vec (&to)[4]) {
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    to[0] = m[0] + even_a + even_b;
    to[1] = hn::MulAdd(splat(kA), odd_a, splat(kB) * odd_b);
    to[2] = hn::MulAdd(splat(0.5F), even_a, even_b + even_b);
    to[3] = hn::MulAdd(splat(kA / 2), odd_a, hn::MulAdd(splat(kB * 2), odd_b, m[5]));
  }
};

// Applies `transform` down the columns and then along the rows: write(i, j, result of read(row, column)).
template <int kFrom, int kTo, auto transform, typename Read, typename Write>
HWY_INLINE void transform_square(const Read& read, const Write& write) {
  Vec half[kTo][kFrom];
  THAW_UNROLL for (int column = 0; column < kFrom; ++column) {
    Vec from[kFrom];
    Vec to[kTo];
    THAW_UNROLL for (int row = 0; row < kFrom; ++row) from[row] = read(row, column);
    transform(from, to);
    THAW_UNROLL for (int row = 0; row < kTo; ++row) half[row][column] = to[row];
  }
  THAW_UNROLL for (int row = 0; row < kTo; ++row) {
    Vec to[kTo];
    transform(half[row], to);
    THAW_UNROLL for (int column = 0; column < kTo; ++column) write(row, column, to[column]);
  }
}

HWY_INLINE bool is_inside(const Patch& patch, int row, int column) {
  return row >= patch.first_row && row < patch.end_row && column >= patch.first_column &&
         column < patch.end_column;
}

HWY_INLINE bool is_whole(const Patch& patch, int size) {
  return patch.end_row - patch.first_row == size && patch.end_column - patch.first_column == size;
}

// The channels from `first` up to `end` of one patch. Unless kAtEdge, all its pixels and lanes exist.
template <int kTile, bool kAtEdge>
HWY_NOINLINE void input_channels(const PatchTransform t, const Patch patch, int64_t first, int64_t end,
                                 const float* image, float* transformed) {
  constexpr int kSize = kTile + 2;
  for (int64_t c = first; c < end; c += kLanes) {
    float* to = transformed + c;
    transform_square<kSize, kSize, Transforms<kTile>::input>(
        [&](int row, int column) THAW_INLINE_LAMBDA {
          if (kAtEdge && !is_inside(patch, row, column)) return zero();
          return load(image + (patch.offset + row * t.row_step + column * t.pixel_step + c),
                      kAtEdge ? end - c : kLanes);
        },
        [&](int, int, Vec value) THAW_INLINE_LAMBDA {
          store(value, to);
          to += t.position_step;
        });
  }
}

template <int kTile>
void transform_inputs(const PatchTransform& t, const float* image, float* transformed) {
  for (int64_t i = 0; i < t.count; ++i, transformed += t.patch_step) {
    const Patch& patch = t.patches[i];
    const int64_t plain = is_whole(patch, kTile + 2) ? t.channels / kLanes * kLanes : 0;
    if (plain > 0) input_channels<kTile, false>(t, patch, 0, plain, image, transformed);
    if (plain < t.channels) input_channels<kTile, true>(t, patch, plain, t.channels, image, transformed);
  }
}

template <int kTile, bool kAtEdge>
HWY_NOINLINE void output_channels(const PatchTransform t, const Patch patch, int64_t first, int64_t end,
                                  const float* transformed, float* image, const Epilogue epilogue) {
  constexpr int kSize = kTile + 2;
  const Clamp clamp(epilogue.activation);
  for (int64_t c = first; c < end; c += kLanes) {
    const int64_t width = kAtEdge ? end - c : kLanes;
    const Vec bias = epilogue.bias ? load(epilogue.bias + c, width) : zero();
    transform_square<kSize, kTile, Transforms<kTile>::output>(
        [&](int row, int column)
            THAW_INLINE_LAMBDA { return load(transformed + (row * kSize + column) * t.position_step + c); },
        [&](int row, int column, Vec value) THAW_INLINE_LAMBDA {
          if (kAtEdge && !is_inside(patch, row, column)) return;
          const int64_t at = patch.offset + row * t.row_step + column * t.pixel_step + c;
          value += bias;
          if (epilogue.residual) value += load(epilogue.residual + at, width);
          store(clamp(value), image + at, width);
        });
  }
}

template <int kTile>
void transform_outputs(const PatchTransform& t, const float* transformed, float* image,
                       const Epilogue& epilogue) {
  for (int64_t i = 0; i < t.count; ++i, transformed += t.patch_step) {
    const Patch& patch = t.patches[i];
    const int64_t plain = is_whole(patch, kTile) ? t.channels / kLanes * kLanes : 0;
    if (plain > 0) output_channels<kTile, false>(t, patch, 0, plain, transformed, image, epilogue);
    if (plain < t.channels)
      output_channels<kTile, true>(t, patch, plain, t.channels, transformed, image, epilogue);
    if (Clamp::covers(epilogue.activation)) continue;
    for (int row = 0; row < patch.end_row; ++row) {
      for (int column = 0; column < patch.end_column; ++column) {
        float* pixel = image + patch.offset + row * t.row_step + column * t.pixel_step;
        simd::activate(epilogue.activation, pixel, pixel, t.channels);
      }
    }
  }
}

template <int kTile>
void transform_filter(const float* filter, int64_t tap_step, int64_t row_step, int64_t rows, int64_t columns,
                      const float* scale, float* to, int64_t position_step) {
  constexpr int kSize = kTile + 2;
  for (int64_t k = 0; k < rows; ++k, filter += row_step) {
    for (int64_t c = 0; c < columns; c += kLanes, to += kLanes) {
      const Vec factor = scale ? load(scale + c, columns - c) : splat(1);
      transform_square<3, kSize, Transforms<kTile>::filter>(
          [&](int row, int column) THAW_INLINE_LAMBDA {
            return load(filter + (row * 3 + column) * tap_step + c, columns - c) * factor;
          },
          [&](int row, int column, Vec value)
              THAW_INLINE_LAMBDA { store(value, to + (row * kSize + column) * position_step); });
    }
  }
}

}  // namespace

void winograd_input(const PatchTransform& t, const float* image, float* transformed) {
  (t.tile == 2 ? transform_inputs<2> : transform_inputs<4>)(t, image, transformed);
}

void winograd_output(const PatchTransform& t, const float* transformed, float* image,
                     const Epilogue& epilogue) {
  (t.tile == 2 ? transform_outputs<2> : transform_outputs<4>)(t, transformed, image, epilogue);
}

void winograd_filter(int tile, const float* filter, int64_t tap_step, int64_t row_step, int64_t rows,
                     int64_t columns, const float* scale, float* to, int64_t position_step) {
  (tile == 2 ? transform_filter<2> : transform_filter<4>)(filter, tap_step, row_step, rows, columns, scale,
                                                          to, position_step);
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(winograd_input);
HWY_EXPORT(winograd_output);
HWY_EXPORT(winograd_filter);

void winograd_input(const PatchTransform& transform, const float* image, float* transformed) {
  HWY_DYNAMIC_DISPATCH(winograd_input)(transform, image, transformed);
}

void winograd_output(const PatchTransform& transform, const float* transformed, float* image,
                     const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(winograd_output)(transform, transformed, image, epilogue);
}

void winograd_filter(int tile, const float* filter, int64_t tap_step, int64_t row_step, int64_t rows,
                     int64_t columns, const float* scale, float* to, int64_t position_step) {
  HWY_DYNAMIC_DISPATCH(winograd_filter)(tile, filter, tap_step, row_step, rows, columns, scale, to,
                                        position_step);
}

}  // namespace thaw::core::cpu::simd
#endif
