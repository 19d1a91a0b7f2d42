#include "codecs/xla.h"

#include <algorithm>
#include <numeric>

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

ConvAxes decode_conv_axes(const std::string& bytes) {
  xla::ConvolutionDimensionNumbers numbers;
  require(numbers.ParseFromString(bytes), "its dimension numbers are damaged");
  const int rank = numbers.input_spatial_dimensions_size() + 2;
  require(rank <= kMaxRank, "its dimension numbers have {} axes", rank);
  Ints all(rank);
  std::iota(all.begin(), all.end(), 0);
  const auto around = [&](Ints axes, int position, const auto& spatial) {
    axes.insert(axes.begin() + position, spatial.begin(), spatial.end());
    require(std::ranges::is_permutation(axes, all), "its dimension numbers do not name each axis once");
    return axes;
  };
  return {around({numbers.input_batch_dimension(), numbers.input_feature_dimension()}, 1,
                 numbers.input_spatial_dimensions()),
          around({numbers.kernel_input_feature_dimension(), numbers.kernel_output_feature_dimension()}, 0,
                 numbers.kernel_spatial_dimensions()),
          around({numbers.output_batch_dimension(), numbers.output_feature_dimension()}, 1,
                 numbers.output_spatial_dimensions())};
}

}  // namespace thaw::core
