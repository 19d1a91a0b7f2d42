#include "formats/openvino/element_type.h"

namespace thaw::core::openvino {
namespace {

constexpr ElementType kTypes[] = {
    {DType::float32, "f32", "FP32"},     {DType::float64, "f64", "FP64"}, {DType::float16, "f16", "FP16"},
    {DType::bfloat16, "bf16", "BF16"},   {DType::int8, "i8", "I8"},       {DType::int16, "i16", "I16"},
    {DType::int32, "i32", "I32"},        {DType::int64, "i64", "I64"},    {DType::uint8, "u8", "U8"},
    {DType::uint16, "u16", "U16"},       {DType::uint32, "u32", "U32"},   {DType::uint64, "u64", "U64"},
    {DType::boolean, "boolean", "BOOL"},
};

}  // namespace

const ElementType& element_type_of(DType dtype) {
  for (const ElementType& type : kTypes) {
    if (type.dtype == dtype) return type;
  }
  refuse("OpenVINO does not compute with {} tensors", dtype);
}

std::optional<DType> dtype_named(std::string_view name) {
  for (const ElementType& type : kTypes) {
    if (name == type.name || name == type.precision) return type.dtype;
  }
  return std::nullopt;
}

}  // namespace thaw::core::openvino
