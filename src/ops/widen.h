#pragma once

#include "base/convert.h"
#include "base/function_ref.h"

// Kernels do arithmetic in a few wide types, so that they are not instantiated for every narrow one.

namespace thaw::core {

// float32 for the 16-bit floats; int64 for bool and every integer but uint64; complex128 for complex64.
constexpr DType compute_type(DType dtype) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return DType::float32;
  if (dtype == DType::boolean || (is_integer(dtype) && dtype != DType::uint64)) return DType::int64;
  return is_complex(dtype) ? DType::complex128 : dtype;
}

using FloatTypes = Types<float, double>;
using RealTypes = Types<float, double, int64_t, uint64_t>;
using NumberTypes = Types<float, double, int64_t, uint64_t, Complex128>;

// The tensor in its compute type: itself if it has that type already.
inline Tensor widened(const Tensor& tensor) { return convert(tensor, compute_type(tensor.dtype())); }

// Lets `work` fill a tensor of the type `wide`, and leaves the elements in `output`.
void write_as(DType wide, Tensor& output, FunctionRef<void(Tensor&)> work);

// The same, with `work` instantiated for the one of `types` that is the output's compute type:
//   const Tensor x = widened(k[0]);
//   write_widened(RealTypes{}, k.output(), [&]<typename T>(T* y) { ... x.data<T>() ... });
template <typename... Ts, typename Work>
void write_widened(Types<Ts...> /*types*/, Tensor& output, const Work& work) {
  write_as(compute_type(output.dtype()), output,
           [&](Tensor& wide) { dispatch<Ts...>(wide.dtype(), [&]<typename T>() { work(wide.data<T>()); }); });
}

// Of a float or complex type, without the implicit one.
int mantissa_bits(DType dtype);

// The ends of a real or boolean type's finite range, as scalars of that type.
Tensor lowest_finite(DType dtype);
Tensor highest_finite(DType dtype);

}  // namespace thaw::core
