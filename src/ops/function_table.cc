#include "ops/function_table.h"

namespace thaw::core {
namespace {

Kinds kind_of(DType dtype) {
  if (is_float(dtype)) return kFloats;
  if (is_integer(dtype)) return kIntegers;
  if (is_complex(dtype)) return kComplexes;
  if (dtype == DType::boolean) return kBooleans;
  return dtype == DType::string ? kStrings : 0;
}

}  // namespace

void require_kind(DType dtype, Kinds kinds, std::string_view what) {
  require(kind_of(dtype) & kinds, "{} is not defined for {}", what, dtype);
}

}  // namespace thaw::core
