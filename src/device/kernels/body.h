#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

// What Thaw's own kernels are written with. nvcc compiles their bodies for the GPU, and the tests compile the
// same bodies for the host, where every access to a buffer is checked.
//
// A kernel is a trivially copyable struct of parameters, listed in device/kernels/list.h, in one of two
// forms:
//   THAW_BODY void operator()(uint32_t index, const Buffers& b) const;  // once for each index, in any order
//   THAW_BODY void operator()(const Block& block, Shared& shared, const Buffers& b) const;

#ifdef __CUDACC__
#define THAW_BODY __device__ __forceinline__
#define THAW_UNROLL _Pragma("unroll")
#define THAW_KEEP_LOOP _Pragma("unroll 1")
#define THAW_UNROLL_BY_4 _Pragma("unroll 4")
#else
#include <cstring>

#include "base/dtype.h"
#define THAW_BODY inline
#define THAW_UNROLL
#define THAW_KEEP_LOOP
#define THAW_UNROLL_BY_4
#endif

namespace thaw::core::device::kernels {

constexpr uint32_t kThreads = 256;  // in every block
constexpr int kMostBuffers = 20;
// No tensor has more elements, so that indices have 32 bits and a sum of two cannot wrap.
constexpr int64_t kMostElements = INT32_MAX;

struct Bytes {
  char* address;
  size_t size;
};

struct Buffers {
  THAW_BODY const Bytes& operator[](uint32_t i) const { return at[i]; }
  Bytes at[kMostBuffers];
};

// The threads of one block. A body is a series of phases, between which they wait for each other. What lies
// outside the phases is run by all of them alike, so it may read shared memory and buffers, and writes
// neither. A phase assigns to no variable from outside it.
struct Block {
#ifdef __CUDACC__
  template <typename Phase>
  THAW_BODY void each(const Phase& phase) const {
    __syncthreads();
    phase(threadIdx.x);
    __syncthreads();
  }
#else
  template <typename Phase>
  void each(const Phase& phase) const {
    for (uint32_t i = 0; i < kThreads; ++i) phase((first + i * step) % kThreads);
  }
#endif
  template <typename Phase>
  THAW_BODY void once(const Phase& phase) const {
    each([&](uint32_t thread) {
      if (thread == 0) phase();
    });
  }

  uint32_t index;
  // The order in which the host takes the threads. The step is odd.
  uint32_t first = 0;
  uint32_t step = 1;
};

#ifdef __CUDACC__

template <typename T>
THAW_BODY T load(const Bytes& bytes, uint32_t i) {
  return reinterpret_cast<const T*>(bytes.address)[i];
}
template <typename T>
THAW_BODY void store(const Bytes& bytes, uint32_t i, T value) {
  reinterpret_cast<T*>(bytes.address)[i] = value;
}

THAW_BODY float from_half(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
THAW_BODY uint16_t to_half(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
THAW_BODY uint32_t bits_of(float value) { return __float_as_uint(value); }
THAW_BODY float float_of(uint32_t bits) { return __uint_as_float(bits); }
THAW_BODY float product(float a, float b) { return __fmul_rn(a, b); }
THAW_BODY uint32_t high_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
THAW_BODY uint32_t count_ones(uint32_t bits) { return __popc(bits); }
THAW_BODY uint32_t add_atomically(uint32_t& shared, uint32_t amount) { return atomicAdd(&shared, amount); }
THAW_BODY void set_atomically(uint32_t& shared, uint32_t bits) { atomicOr(&shared, bits); }
THAW_BODY uint32_t count_atomically(const Bytes& bytes, uint32_t i) {
  return atomicAdd(reinterpret_cast<uint32_t*>(bytes.address) + i, 1U);
}

#else

inline char* checked_address(const Bytes& bytes, uint32_t i, size_t width) {
  if ((size_t{i} + 1) * width > bytes.size || reinterpret_cast<uintptr_t>(bytes.address) % width != 0)
    panic("a kernel touched the {} bytes of element {} in a buffer of {}", +width, +i, +bytes.size);
  return bytes.address + i * width;
}

template <typename T>
T load(const Bytes& bytes, uint32_t i) {
  T value;
  std::memcpy(&value, checked_address(bytes, i, sizeof(T)), sizeof(T));
  return value;
}
template <typename T>
void store(const Bytes& bytes, uint32_t i, T value) {
  std::memcpy(checked_address(bytes, i, sizeof(T)), &value, sizeof(T));
}

inline float from_half(uint16_t bits) { return static_cast<float>(__builtin_bit_cast(Float16, bits)); }
inline uint16_t to_half(float value) { return Float16(value).bits; }
inline uint32_t bits_of(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }
// Rounded before anything is added to it, which the GPU's compiler does not promise of `a * b`.
inline float product(float a, float b) { return a * b; }
inline uint32_t high_product(uint32_t a, uint32_t b) { return static_cast<uint32_t>(uint64_t{a} * b >> 32); }
inline uint32_t count_ones(uint32_t bits) { return __builtin_popcount(bits); }
// Gives what was there before. Only for integers, whose sum does not depend on the order.
inline uint32_t add_atomically(uint32_t& shared, uint32_t amount) { return (shared += amount) - amount; }
inline void set_atomically(uint32_t& shared, uint32_t bits) { shared |= bits; }
inline uint32_t count_atomically(const Bytes& bytes, uint32_t i) {
  const auto before = load<uint32_t>(bytes, i);
  store(bytes, i, before + 1);
  return before;
}

#endif

// As std::min and std::max, which give the first operand if either is NaN.
template <typename T>
THAW_BODY T lesser(T a, T b) {
  return b < a ? b : a;
}
template <typename T>
THAW_BODY T greater(T a, T b) {
  return a < b ? b : a;
}

// Divides numbers up to kMostElements by a product and a shift.
struct Divisor {
  Divisor() = default;
  // By 1 in place of a size that has no index to divide: 0, or one too large for any kernel to run.
  explicit Divisor(int64_t divisor)
      : value(divisor > 0 && divisor <= kMostElements ? static_cast<uint32_t>(divisor) : 1) {
    while (uint64_t{1} << shift < value) ++shift;
    factor = static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1);
  }

  THAW_BODY uint32_t quotient(uint32_t n) const { return (high_product(n, factor) + n) >> shift; }
  // Takes the last coordinate off a row-major position.
  THAW_BODY uint32_t split_off(uint32_t& position) const {
    const uint32_t whole = position;
    position = quotient(whole);
    return whole - position * value;
  }

  uint32_t value = 1;
  uint32_t factor = 1;
  uint32_t shift = 0;
};

}  // namespace thaw::core::device::kernels
