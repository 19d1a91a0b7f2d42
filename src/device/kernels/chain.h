#pragma once

#include "device/kernels/elements.h"

// What generated kernels are made of. NVRTC is given the text of this file and of those that it includes, and
// the simulated device calls the same functions. As in the reference kernels, they compute in four wide
// types: float, double, int64_t and uint64_t.

namespace thaw::core::device::kernels::chain {

constexpr int kMostOperands = 16;
constexpr int kMostNumbers = 64;
constexpr int kMostAxes = 4;

// An index of a kernel is a few neighbouring elements of the result, its lanes. This is where an operand has
// theirs.
enum class Lanes : uint8_t { side_by_side, all_one, scattered };

struct Operand {
  THAW_BODY uint32_t offset(uint32_t position) const {
    uint32_t sum = 0;
    THAW_KEEP_LOOP
    for (uint32_t i = 0; i < axes; ++i) sum += sizes[i].split_off(position) * strides[i];
    return sum + position * strides[axes];
  }

  Bytes bytes;
  Divisor sizes[kMostAxes];  // of the result's axes, from the innermost on; the outermost needs none
  uint32_t strides[kMostAxes + 1];
  uint32_t axes;
  Lanes lanes;
};

// All that differs between two launches of one kernel.
struct Arguments {
  Bytes result;
  Bytes fault;
  uint32_t count;                  // of the result's elements
  uint64_t numbers[kMostNumbers];  // each starts with the bytes of one element
  Operand operands[kMostOperands];
};

struct Half {
  uint16_t bits;
};
struct BrainFloat {
  uint16_t bits;
};
struct Truth {
  uint8_t bits;
};

template <typename A, typename B>
constexpr bool kSame = false;
template <typename A>
constexpr bool kSame<A, A> = true;
template <typename T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

// From the first bytes of `from`.
template <typename To, typename From>
THAW_BODY To reinterpreted(const From& from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// A GPU can be told to flush the denormals of float32 alone.
THAW_BODY double flushed(double x) { return ::fabs(x) < 2.2250738585072014e-308 ? x * 0 : x; }

THAW_BODY float widen(float x) { return x; }
THAW_BODY double widen(double x) { return flushed(x); }
THAW_BODY float widen(Half x) { return from_half(x.bits); }
THAW_BODY float widen(BrainFloat x) { return float_of(uint32_t{x.bits} << 16); }
THAW_BODY int64_t widen(Truth x) { return x.bits; }
THAW_BODY uint64_t widen(uint64_t x) { return x; }
template <typename Integer>
THAW_BODY int64_t widen(Integer x) {
  return x;
}

// Out of range gives the lowest integer, as on x86-64, where a GPU would saturate.
template <typename Signed, typename Float>
THAW_BODY Signed truncated(Float x) {
  constexpr uint64_t kBound = uint64_t{1} << (8 * sizeof(Signed) - 1);
  constexpr auto kEnd = static_cast<Float>(kBound);
  return x > -kEnd && x < kEnd ? static_cast<Signed>(x) : static_cast<Signed>(kBound);
}

// As convert_into.
template <typename To, typename Wide>
THAW_BODY To narrow(Wide x) {
  if constexpr (kSame<To, Truth>) {
    return {x != 0};
  } else if constexpr (kSame<To, Half>) {
    return {to_half(static_cast<float>(x))};
  } else if constexpr (kSame<To, BrainFloat>) {
    const uint32_t bits = bits_of(static_cast<float>(x));
    const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return {static_cast<uint16_t>(is_nan ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (kSame<To, double>) {
    return flushed(static_cast<double>(x));
  } else if constexpr (kIsFloat<To> || !kIsFloat<Wide>) {
    return static_cast<To>(x);
  } else if constexpr (kSame<To, uint64_t>) {
    constexpr auto kHalfway = static_cast<Wide>(uint64_t{1} << 63);
    return x >= kHalfway && x < 2 * kHalfway ? static_cast<To>(x) : static_cast<To>(truncated<int64_t>(x));
  } else if constexpr (sizeof(To) < 4 || kSame<To, int32_t>) {
    return static_cast<To>(truncated<int32_t>(x));
  } else {
    return static_cast<To>(truncated<int64_t>(x));
  }
}

template <typename T>
THAW_BODY auto number(const Arguments& a, int i) {
  return widen(reinterpreted<T>(a.numbers[i]));
}

// The compiler moves these at once, where it would split a pack of eight halves.
template <typename T, int kLanes>
using Words = Pack<uint32_t, (sizeof(T) * kLanes + 3) / 4>;

// Lanes past the end repeat the last element, so that they cause no fault of their own.
template <typename T, int kLanes>
THAW_BODY Pack<T, kLanes> read(const Arguments& a, int i, uint32_t index) {
  const Operand& x = a.operands[i];
  const uint32_t first = index * kLanes;
  if (x.lanes == Lanes::side_by_side && first + kLanes <= a.count) {
    const uint32_t at = x.offset(first) / kLanes;
    if constexpr (sizeof(T) * kLanes < 4) {
      return load<Pack<T, kLanes>>(x.bytes, at);
    } else {
      return reinterpreted<Pack<T, kLanes>>(load<Words<T, kLanes>>(x.bytes, at));
    }
  }
  Pack<T, kLanes> pack{};
  T element{};
  // Shifting keeps the pack in registers, which indexing it by the lane would not.
  THAW_KEEP_LOOP
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    if (lane == 0 || x.lanes != Lanes::all_one)
      element = load<T>(x.bytes, x.offset(lesser(first + lane, a.count - 1)));
    THAW_UNROLL
    for (int j = 1; j < kLanes; ++j) pack.at[j - 1] = pack.at[j];
    pack.at[kLanes - 1] = element;
  }
  return pack;
}

template <typename T, int kLanes>
THAW_BODY void write(const Arguments& a, uint32_t index, const Pack<T, kLanes>& pack) {
  const uint32_t first = index * kLanes;
  if constexpr (sizeof pack >= 4) {
    if (first + kLanes <= a.count) return store(a.result, index, reinterpreted<Words<T, kLanes>>(pack));
  }
  THAW_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    if (first + lane < a.count) store(a.result, first + lane, pack.at[lane]);
  }
}

THAW_BODY void flag_fault(const Arguments& a) { store<int32_t>(a.fault, 0, 1); }

}  // namespace thaw::core::device::kernels::chain
