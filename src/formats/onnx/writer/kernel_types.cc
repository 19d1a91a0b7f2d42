#include "formats/onnx/writer/kernel_types.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "formats/common/words.h"

namespace thaw::core::onnx {
namespace {

constexpr uint32_t bit(DType dtype) { return 1U << static_cast<int>(dtype); }

constexpr uint32_t kAll = ~0U;
constexpr uint32_t kSingle = bit(DType::float32);
// Where a kernel lacks float16, ONNX Runtime widens it itself.
constexpr uint32_t kNarrowFloats = kSingle | bit(DType::float16);
constexpr uint32_t kFloats = kNarrowFloats | bit(DType::float64);
constexpr uint32_t kIndices = bit(DType::int32) | bit(DType::int64);
constexpr uint32_t kNumbers = kFloats | kIndices;
// Not a type: the op does the same to the bits of a uint64 as to those of an int64.
constexpr uint32_t kIgnoresSign = 1U << 31;

constexpr uint32_t kFirst = 0b1, kFirstAndThird = 0b101;

// Several ops may share a row. Those that have none take every type.
constexpr KernelTypes kKernels[] = {
    {"Add Sub Mul Neg MatMul", kNumbers | kIgnoresSign, kAll},
    {"Div Mod Min Max Less Greater LessOrEqual GreaterOrEqual Abs Sign", kNumbers | bit(DType::uint64), kAll},
    {"Equal", kNumbers | bit(DType::boolean) | bit(DType::string) | kIgnoresSign, kAll},
    {"Pow Sqrt Reciprocal Exp Log Sin Tanh Sigmoid Relu Clip Round IsNaN Softmax LogSoftmax Cos Floor Ceil",
     kFloats, kAll},
    {"Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf LeakyRelu Elu Selu Softplus Conv ConvTranspose "
     "MaxPool "
     "AveragePool GlobalAveragePool LRN",
     kNarrowFloats, kAll},
    {"Where", kNumbers | bit(DType::string) | kIgnoresSign, 0b110},
    {"Range", kIndices, kAll},
    {"ReduceSum ReduceProd CumSum", (kNumbers & ~bit(DType::float16)) | kIgnoresSign, kFirst},
    {"ReduceMean", kFloats & ~bit(DType::float16), kFirst},
    {"ReduceMin ReduceMax ArgMin ArgMax TopK", kNumbers, kFirst},
    {"Pad", kNumbers | bit(DType::uint8) | bit(DType::int8) | kIgnoresSign, kFirstAndThird},
    {"ScatterElements", (kNumbers & ~bit(DType::float16)) | bit(DType::string) | kIgnoresSign,
     kFirstAndThird},
    {"Expand Tile", kAll & ~bit(DType::bfloat16) & ~bit(DType::float16), kFirst},
};

// The types that hold every value of one, the narrowest first.
std::vector<DType> wider_types(DType dtype, bool ignores_sign) {
  if (dtype == DType::float16 || dtype == DType::bfloat16) return {DType::float32};
  if (dtype == DType::uint32 || (dtype == DType::uint64 && ignores_sign)) return {DType::int64};
  if (dtype == DType::boolean || (is_integer(dtype) && element_size(dtype) < 4)) return {DType::int32};
  return {};
}

}  // namespace

size_t KernelTypes::first_data() const { return std::countr_zero(data); }

DType KernelTypes::working_type(DType dtype) const {
  if (types & bit(dtype)) return dtype;
  for (const DType wider : wider_types(dtype, types & kIgnoresSign)) {
    if (types & bit(wider)) return wider;
  }
  refuse("ONNX Runtime has no {} of {}", op, dtype);
}

KernelTypes kernel_types(std::string_view op) {
  for (const KernelTypes& row : kKernels) {
    if (is_one_of(op, row.op)) return {op, row.types, row.data};
  }
  return {op, kAll, kFirst};
}

}  // namespace thaw::core::onnx
