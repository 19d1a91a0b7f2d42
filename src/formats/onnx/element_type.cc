#include "formats/onnx/element_type.h"

#include <algorithm>
#include <array>

namespace thaw::core::onnx {
namespace {

// In ONNX's order, which starts at 1.
constexpr std::array kDTypes{DType::float32, DType::uint8,     DType::int8,       DType::uint16,
                             DType::int16,   DType::int32,     DType::int64,      DType::string,
                             DType::boolean, DType::float16,   DType::float64,    DType::uint32,
                             DType::uint64,  DType::complex64, DType::complex128, DType::bfloat16};

// Those that follow them.
constexpr std::array kNarrowTypes{"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
                                  "uint4",        "int4",           "float4e2m1", "float8e8m0",
                                  "uint2",        "int2",           "float6e2m3", "float6e3m2"};

}  // namespace

DType dtype_of(int64_t element_type) {
  require(element_type > 0, "an element type is missing or invalid ({})", element_type);
  if (element_type <= std::ssize(kDTypes)) return kDTypes[element_type - 1];
  const int64_t narrow = element_type - 1 - std::ssize(kDTypes);
  if (narrow < std::ssize(kNarrowTypes)) refuse("the type {} is not supported", kNarrowTypes[narrow]);
  refuse("the element type numbered {} is not supported", element_type);
}

int element_type_of(DType dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype);
  if (found == kDTypes.end()) refuse("ONNX has no tensors of type {}", dtype);
  return static_cast<int>(found - kDTypes.begin()) + 1;
}

}  // namespace thaw::core::onnx
