#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"

namespace thaw::core {

enum class DType : uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  complex64,
  complex128,
  string,  // each element is a std::string
  // A value of these two types is one counted Object, not an array.
  list,
  resource,
};

// numpy's name, where it has one.
std::string_view to_string(DType dtype);
size_t element_size(DType dtype);

constexpr bool is_float(DType dtype) { return dtype <= DType::bfloat16; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }
constexpr bool is_integer(DType dtype) { return dtype >= DType::int8 && dtype <= DType::uint64; }
constexpr bool is_index(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }
constexpr bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
constexpr bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype) || is_complex(dtype); }
constexpr bool is_object(DType dtype) { return dtype >= DType::list; }
// Whether elements are nothing but their bytes.
constexpr bool is_plain(DType dtype) { return dtype < DType::string; }

// The 16-bit floats are for storage: arithmetic widens them to float.
struct Float16 {
  uint16_t bits = 0;
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

struct BFloat16 {
  uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const;
};

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <typename... Ts>
struct Types {};

// The C++ type of each DType, in the order of the enum.
using ElementTypes = Types<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
                           uint16_t, uint32_t, uint64_t, bool, Complex64, Complex128, std::string>;

template <typename T, typename... Ts>
consteval DType find_dtype(Types<Ts...> /*types*/) {
  static_assert((std::is_same_v<T, Ts> || ...), "not an element type");
  int index = 0;
  (void)((std::is_same_v<T, Ts> || (++index, false)) || ...);
  return static_cast<DType>(index);
}

template <typename T>
inline constexpr DType kDTypeOf = find_dtype<std::remove_const_t<T>>(ElementTypes{});

[[noreturn]] void refuse_dtype(DType dtype);

// Calls `work.operator()<T>()` for the one of `Ts` that is `dtype`, and refuses any other type:
//   dispatch<float, double>(x.dtype(), [&]<typename T>() { ... });
template <typename... Ts, typename Work>
void dispatch(DType dtype, const Work& work) {
  if (!((dtype == kDTypeOf<Ts> && (work.template operator()<Ts>(), true)) || ...)) refuse_dtype(dtype);
}

template <typename... Ts, typename Work>
void dispatch(Types<Ts...> /*types*/, DType dtype, const Work& work) {
  dispatch<Ts...>(dtype, work);
}

}  // namespace thaw::core

template <>
struct fmt::formatter<thaw::core::DType> : thaw::core::FormatsAsString {};
