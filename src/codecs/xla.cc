#include "codecs/xla.h"

#include "xla.pb.h"

namespace thaw::core {
namespace {

Ints to_ints(const google::protobuf::RepeatedField<int64_t>& field) { return {field.begin(), field.end()}; }

}  // namespace

std::array<DotAxes, 2> decode_dot_axes(const std::string& bytes) {
  xla::DotDimensionNumbers numbers;
  require(numbers.ParseFromString(bytes), "its dimension numbers are damaged");
  return {DotAxes{to_ints(numbers.lhs_batch_dimensions()), to_ints(numbers.lhs_contracting_dimensions())},
          DotAxes{to_ints(numbers.rhs_batch_dimensions()), to_ints(numbers.rhs_contracting_dimensions())}};
}

}  // namespace thaw::core
