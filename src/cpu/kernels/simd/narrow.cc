#include <atomic>

#include "cpu/kernels/simd/targets.h"

#if HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/narrow.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of B, a word of A and one product must fit in the registers: 32 of them, or 16.
constexpr int kMostVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
constexpr int kMostRows = 6;
constexpr int64_t kSumsPitch = kMostVectors * kLanes;
constexpr int64_t kLineBytes = 64;

HWY_INLINE IntVec load_words(const std::byte* from) {
  return hn::LoadU(Int32s(), reinterpret_cast<const int32_t*>(from));
}

// Each of these is one Step. Highway 1.0.3 has no dot products, and no target with them, so they are given as
// assembly. That also keeps each sum in its register, where GCC would copy and spill.
struct Integers {
  using Lanes = IntVec;
  static constexpr int64_t kWeightBytes = 4;
  static constexpr bool kReadsColumns = false;

  static HWY_INLINE IntVec start(const std::byte* sums, int32_t offset) {
    return load_words(sums) * hn::Set(Int32s(), offset);
  }
  static HWY_INLINE IntVec read_a(const std::byte* from) {
    int32_t word;
    std::memcpy(&word, from, sizeof word);
    return hn::Set(Int32s(), word);
  }
  static HWY_INLINE IntVec read_b(const std::byte* from) { return load_words(from); }
  static HWY_INLINE Vec result(IntVec sum) { return to_floats(sum); }
};

struct Pairs : Integers {
  static HWY_INLINE void add(IntVec& sum, IntVec x, IntVec weights) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    IntVec product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(product.raw)
        : "v"(x.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_SSE4
    sum += IntVec{_mm_madd_epi16(x.raw, weights.raw)};
#elif HWY_TARGET == HWY_NEON
    const int16x8_t a = vreinterpretq_s16_s32(x.raw);
    const int16x8_t b = vreinterpretq_s16_s32(weights.raw);
    sum += IntVec(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
#else
    sum += hn::ShiftRight<16>(x) * hn::ShiftRight<16>(weights) +
           hn::ShiftRight<16>(hn::ShiftLeft<16>(x)) * hn::ShiftRight<16>(hn::ShiftLeft<16>(weights));
#endif
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
struct Quads : Integers {
  static HWY_INLINE void add(IntVec& sum, IntVec x, IntVec weights) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(x.raw), "x"(weights.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
#endif
  }
};
#elif HWY_TARGET == HWY_NEON
struct Quads : Integers {
  static HWY_INLINE void add(IntVec& sum, IntVec x, IntVec weights) {
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(x.raw), "w"(weights.raw));
  }
};
#else
using Quads = Pairs;  // never chosen
#endif

struct Channels : Integers {
  static constexpr bool kReadsColumns = true;

  static HWY_INLINE IntVec read_a(const std::byte* from) {
    return load_levels(reinterpret_cast<const uint8_t*>(from));
  }
  // The upper half of a level is zero, so a product of pairs will do, and on x86 is the faster.
  static HWY_INLINE void add(IntVec& sum, IntVec x, IntVec weights) {
    if constexpr (HWY_ARCH_X86) return Pairs::add(sum, x, weights);
    sum += x * weights;
  }
};

struct Halves {
  using Lanes = Vec;
  static constexpr int64_t kWeightBytes = 2;
  static constexpr bool kReadsColumns = false;

  static HWY_INLINE Vec start(const std::byte* /*sums*/, int32_t /*offset*/) { return zero(); }
  static HWY_INLINE Vec read_a(const std::byte* from) { return splat(*reinterpret_cast<const float*>(from)); }
  static HWY_INLINE Vec read_b(const std::byte* from) {
    const hn::Rebind<hwy::float16_t, Floats> halves;
    return hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  }
  static HWY_INLINE void add(Vec& sum, Vec x, Vec weights) { add_product(sum, x, weights); }
  static HWY_INLINE Vec result(Vec sum) { return sum; }
};

// Some of a panel's columns, on the way down its rows.
struct Strip {
  const std::byte* a;
  const std::byte* b;
  int64_t b_pitch;
  const std::byte* upcoming;
  int64_t upcoming_step;
};

template <typename Kind, int kRows, int kVectors>
HWY_NOINLINE void sum_tile(const NarrowPanel& p, Strip& strip, const int64_t* a_rows, float* to) {
  constexpr int64_t kVectorBytes = kLanes * Kind::kWeightBytes;
  const std::byte* b = strip.b;
  const int64_t b_pitch = strip.b_pitch;
  typename Kind::Lanes sums[kRows][kVectors];
  THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
    const auto initial = Kind::start(b + v * kVectorBytes, p.a_offset);
    THAW_UNROLL for (int r = 0; r < kRows; ++r) sums[r][v] = initial;
  }
  if constexpr (std::is_base_of_v<Integers, Kind>) b += b_pitch;
  const std::byte* rows[kRows];
  THAW_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = strip.a + a_rows[r];
  const std::byte* upcoming = strip.upcoming;
  const int64_t upcoming_step = strip.upcoming_step;

  for (const int64_t *segment = p.segments, *last = segment + p.segment_count; segment != last; ++segment) {
    int64_t at = *segment;
    const int64_t end = at + 4 * (Kind::kReadsColumns ? 1 : p.segment_steps);
    do {
      __builtin_prefetch(upcoming, 0, 2);
      typename Kind::Lanes weights[kVectors];
      THAW_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = Kind::read_b(b + v * kVectorBytes);
      THAW_UNROLL for (int r = 0; r < kRows; ++r) {
        THAW_UNROLL for (int v = 0; v < kVectors; ++v) {
          Kind::add(sums[r][v], Kind::read_a(rows[r] + at + (Kind::kReadsColumns ? v * kLanes : 0)),
                    weights[v]);
        }
      }
      upcoming += upcoming_step, b += b_pitch, at += 4;
    } while (at != end);
  }
  strip.upcoming = upcoming;
  THAW_UNROLL for (int r = 0; r < kRows; ++r) {
    THAW_UNROLL for (int v = 0; v < kVectors; ++v)
        store(Kind::result(sums[r][v]), to + r * kSumsPitch + v * kLanes);
  }
}

// Where a tile lies in the output.
struct Place {
  int64_t offset, pitch, rows, first_column, columns;
};

enum class Residual { none, floats, levels };

template <Residual kResidual, bool kGivesLevels>
HWY_NOINLINE void finish_tile(const NarrowEpilogue& given, const float* sums, Place place) {
  const NarrowEpilogue e = given;  // which stores of bytes cannot alias
  const Clamp clamp(e.activation);
  const Vec residual_scale = splat(e.residual_scale);
  const auto finish_vector = [&](int64_t column, int64_t width) THAW_INLINE_LAMBDA {
    const Vec scale = load(e.scale + place.first_column + column, width);
    const Vec bias = load(e.bias + place.first_column + column, width);
    for (int64_t r = 0, at = place.offset + column; r < place.rows; ++r, at += place.pitch) {
      Vec y = load(sums + r * kSumsPitch + column) * scale + bias;
      if constexpr (kResidual == Residual::floats) y += load(e.residual + at, width);
      if constexpr (kResidual == Residual::levels)
        y += to_floats(load_levels(e.residual_levels + at, width)) * residual_scale;
      if constexpr (kGivesLevels) {
        store_levels(clamp_levels(y, clamp.low, clamp.high), e.output_levels + at, width);
      } else {
        store(clamp(y), e.output + at, width);
      }
    }
  };
  int64_t column = 0;
  for (; column + kLanes <= place.columns; column += kLanes) finish_vector(column, kLanes);
  if (column < place.columns) finish_vector(column, place.columns - column);
  if (kGivesLevels || Clamp::covers(e.activation)) return;
  for (int64_t r = 0; r < place.rows; ++r) {
    float* row = e.output + place.offset + r * place.pitch;
    simd::activate(e.activation, row, row, place.columns);
  }
}

using SumTile = void (*)(const NarrowPanel&, Strip&, const int64_t*, float*);
using FinishTile = void (*)(const NarrowEpilogue&, const float*, Place);

template <bool kGivesLevels>
FinishTile choose_finish(const NarrowEpilogue& e) {
  if (e.residual) return finish_tile<Residual::floats, kGivesLevels>;
  return e.residual_levels ? finish_tile<Residual::levels, kGivesLevels>
                           : finish_tile<Residual::none, kGivesLevels>;
}

// For 1, 2, 4 and 6 rows, by half their number.
template <typename Kind, int kVectors = kMostVectors>
const SumTile* choose_tiles(int64_t columns) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return choose_tiles<Kind, kVectors - 1>(columns);
  }
  static constexpr SumTile kTiles[] = {sum_tile<Kind, 1, kVectors>, sum_tile<Kind, 2, kVectors>,
                                       sum_tile<Kind, 4, kVectors>, sum_tile<Kind, kMostRows, kVectors>};
  return kTiles;
}

const SumTile* choose_tiles_for(Step step, int64_t columns) {
  if (step == Step::pairs) return choose_tiles<Pairs>(columns);
  if (step == Step::channels) return choose_tiles<Channels>(columns);
  return step == Step::halves ? choose_tiles<Halves>(columns) : choose_tiles<Quads>(columns);
}

// What `finish_tile` touches arrives while the sums are made.
HWY_INLINE void prefetch_tile(const NarrowEpilogue& e, const Place& place) {
  for (int64_t r = 0, at = place.offset; r < place.rows; ++r, at += place.pitch) {
    if (e.residual_levels) __builtin_prefetch(e.residual_levels + at);
    if (e.output_levels) __builtin_prefetch(e.output_levels + at, 1);
    for (int64_t column = 0; column < place.columns && e.output; column += kLineBytes / 4) {
      __builtin_prefetch(e.output + at + column, 1);
      if (e.residual) __builtin_prefetch(e.residual + at + column);
    }
  }
}

}  // namespace

void multiply_narrow_panel(const NarrowPanel& p) {
  const NarrowEpilogue& e = *p.epilogue;
  const FinishTile finish = e.output_levels ? choose_finish<true>(e) : choose_finish<false>(e);
  const int64_t weight_bytes = p.step == Step::halves ? Halves::kWeightBytes : Integers::kWeightBytes;
  const int64_t steps = (p.rows + kMostRows - 1) / kMostRows * p.segment_count * p.segment_steps;
  Strip strip{.b_pitch = (p.columns + kLanes - 1) / kLanes * kLanes * weight_bytes,
              .upcoming = p.upcoming ? p.upcoming : p.b,
              .upcoming_step = p.upcoming ? HWY_MIN((p.upcoming_bytes + steps - 1) / steps, kLineBytes) : 0};
  HWY_ALIGN float sums[kMostRows * kSumsPitch];
  for (int64_t column = 0; column < p.columns; column += kSumsPitch) {
    strip.a = p.a + (p.step == Step::channels ? p.first_column + column : 0);
    strip.b = p.b + column * weight_bytes;
    Place place{.pitch = p.row_length,
                .first_column = p.first_column + column,
                .columns = HWY_MIN(p.columns - column, kSumsPitch)};
    const SumTile* tiles = choose_tiles_for(p.step, place.columns);
    for (int64_t row = 0; row < p.rows; row += place.rows) {
      const int64_t half = HWY_MIN(p.rows - row, kMostRows) / 2;
      place.rows = HWY_MAX(2 * half, 1);
      place.offset = (p.first_row + row) * p.row_length + place.first_column;
      prefetch_tile(e, place);
      tiles[half](p, strip, p.a_rows + row, sums);
      finish(e, sums, place);
    }
  }
}

void find_int8_step(Step& step) {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) step = Step::unsigned_quads;
#elif HWY_TARGET == HWY_AVX2
  if (__builtin_cpu_supports("avxvnni")) step = Step::unsigned_quads;
#elif HWY_TARGET == HWY_NEON
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) step = Step::signed_quads;
#else
  step = Step::pairs;
#endif
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {
namespace {

std::atomic<bool> allows_dot_products = true;

}  // namespace

HWY_EXPORT(multiply_narrow_panel);
HWY_EXPORT(find_int8_step);

void multiply_narrow_panel(const NarrowPanel& panel) { HWY_DYNAMIC_DISPATCH(multiply_narrow_panel)(panel); }

Step int8_step() {
  Step step = Step::pairs;
  if (allows_dot_products) HWY_DYNAMIC_DISPATCH(find_int8_step)(step);
  return step;
}

void allow_dot_products(bool allows) { allows_dot_products = allows; }

}  // namespace thaw::core::cpu::simd
#endif
