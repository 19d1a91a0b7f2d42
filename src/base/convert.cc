#include "base/convert.h"

#include <cmath>
#include <limits>

namespace thaw::core {
namespace {

using Convertible = Types<float, double, Float16, BFloat16, int8_t, int16_t, int32_t, int64_t, uint8_t,
                          uint16_t, uint32_t, uint64_t, bool, Complex64, Complex128>;

template <typename T>
constexpr bool kIsShortFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// Out of range is undefined in C++; x86's answer, the lowest integer, is given on every machine.
template <typename Signed, typename Float>
Signed truncate(Float value) {
  constexpr Signed kLowest = std::numeric_limits<Signed>::lowest();
  return std::fabs(value) < -static_cast<Float>(kLowest) ? static_cast<Signed>(value) : kLowest;
}

template <typename To, typename From>
To converted(From value) {
  if constexpr (kIsShortFloat<From>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (is_complex(kDTypeOf<From>)) {
    if constexpr (is_complex(kDTypeOf<To>)) {
      return To(value);
    } else {
      return converted<To>(value.real());
    }
  } else if constexpr (is_complex(kDTypeOf<To>)) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsShortFloat<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, uint64_t>) {
    return value >= 0x1p63 && value < 0x1p64 ? static_cast<To>(value)
                                             : static_cast<To>(truncate<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr bool kFitsInt32 = sizeof(To) < 4 || std::is_same_v<To, int32_t>;
    return static_cast<To>(truncate<std::conditional_t<kFitsInt32, int32_t, int64_t>>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

void convert_into(const Tensor& from, Tensor& to) {
  if (from.size() != to.size()) panic("cannot convert {} into {}", from, to);
  if (from.dtype() == to.dtype()) return copy_elements(from, 0, to, 0, from.size());
  dispatch(Convertible{}, from.dtype(), [&]<typename From>() {
    const std::span<const From> source = from.elements<From>();
    dispatch(Convertible{}, to.dtype(), [&]<typename To>() {
      To* target = to.data<To>();
      for (const From value : source) *target++ = converted<To>(value);
    });
  });
}

Tensor convert(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = Tensor::allocate(dtype, tensor.shape());
  convert_into(tensor, result);
  return result;
}

}  // namespace thaw::core
