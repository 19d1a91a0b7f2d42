#include "ops/widen.h"

#include <limits>

namespace thaw::core {

void write_as(DType wide, Tensor& output, FunctionRef<void(Tensor&)> work) {
  if (wide == output.dtype()) return work(output);
  Tensor result = Tensor::allocate(wide, output.shape());
  work(result);
  convert_into(result, output);
}

int mantissa_bits(DType dtype) {
  if (dtype == DType::float64 || dtype == DType::complex128) return 52;
  if (dtype == DType::float32 || dtype == DType::complex64) return 23;
  return dtype == DType::float16 ? 10 : 7;
}

Tensor highest_finite(DType dtype) {
  switch (dtype) {
    case DType::float16:
      return Tensor::of_number(0x1.ffcp15, dtype);
    case DType::bfloat16:
      return Tensor::of_number(0x1.fep127, dtype);
    case DType::float32:
      return Tensor::scalar(std::numeric_limits<float>::max());
    case DType::float64:
      return Tensor::scalar(std::numeric_limits<double>::max());
    case DType::boolean:
      return Tensor::scalar(true);
    default:
      if (!is_integer(dtype)) refuse_dtype(dtype);
      const size_t bits = 8 * element_size(dtype) - is_signed_integer(dtype);
      return convert(Tensor::scalar(~uint64_t{0} >> (64 - bits)), dtype);
  }
}

Tensor lowest_finite(DType dtype) {
  const Tensor highest = highest_finite(dtype);
  if (is_float(dtype)) return Tensor::of_number(-highest.to_number(), dtype);
  return convert(Tensor::scalar<int64_t>(is_signed_integer(dtype) ? ~highest.to_int() : 0), dtype);
}

}  // namespace thaw::core
