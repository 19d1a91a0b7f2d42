#include "formats/keras/promotion.h"

#include <algorithm>

#include "ops/elementwise.h"

namespace thaw::core::keras {
namespace {

DType common_integer(DType a, DType b) {
  if (is_signed_integer(a) == is_signed_integer(b)) return std::max(a, b);
  const DType with_sign = std::min(a, b);
  const DType without = std::max(a, b);
  if (element_size(with_sign) > element_size(without)) return with_sign;
  if (without == DType::uint64) return DType::float32;
  // Only a 64-bit operand gives a 64-bit result.
  return without == DType::uint8 ? DType::int16 : DType::int32;
}

DType common_type(DType a, DType b) {
  const auto either = [&](DType dtype) { return a == dtype || b == dtype; };
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  require(is_number(a) && is_number(b), "it cannot combine {} with {}", a, b);
  if (is_complex(a) || is_complex(b))
    return either(DType::complex128) || either(DType::float64) ? DType::complex128 : DType::complex64;
  if (is_float(a) && is_float(b)) return either(DType::float64) ? DType::float64 : DType::float32;
  if (is_float(a) || is_float(b)) return is_float(a) ? a : b;
  return common_integer(a, b);
}

}  // namespace

Vals promoted(const Invocation& f, const std::vector<Config>& arguments) {
  require(!arguments.empty(), "it has no operands");
  Vals values(arguments.size());
  std::optional<DType> common;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_number()) continue;
    values[i] = f.tensor(arguments[i]);
    common = common_type(common.value_or(values[i].dtype()), values[i].dtype());
  }
  DType dtype = common.value_or(DType::boolean);
  for (const Config& argument : arguments) {
    if (argument.is_number() && dtype == DType::boolean) dtype = DType::int32;
    if (argument.is_number() && !argument.is_integer() && is_integer(dtype)) dtype = DType::float32;
  }
  for (size_t i = 0; i < arguments.size(); ++i)
    values[i] = values[i] ? cast(values[i], dtype) : f.tensor(arguments[i], dtype);
  return values;
}

Vals promoted_pair(const Invocation& f) { return promoted(f, {f.at(0), f.at(1)}); }

Val floating(Val x) {
  if (is_float(x.dtype()) || is_complex(x.dtype())) return x;
  return cast(x, element_size(x.dtype()) == 8 ? DType::float64 : DType::float32);
}

Val accumulating(Val x) {
  if (is_float(x.dtype()) || element_size(x.dtype()) >= 4) return x;
  return cast(x, is_integer(x.dtype()) && !is_signed_integer(x.dtype()) ? DType::uint32 : DType::int32);
}

}  // namespace thaw::core::keras
