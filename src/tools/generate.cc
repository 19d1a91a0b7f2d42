#include "tools/generate.h"

#include <random>

#include "base/convert.h"
#include "base/text.h"

namespace thaw::core {

Tensor generate_input(const ArraySpec& input) {
  Shape shape = input.shape;
  if (shape.rank() > 0 && shape[0] == kUnknown) shape.set(0, 1);
  require(input.dtype != DType::string, "the input {} takes strings, which cannot be made up; give a feed",
          quote(input.name));
  require(shape.is_static(), "the input {} is {}; give a feed, or fix its open dimensions with --shape",
          quote(input.name), describe_type(input));
  if (!is_float(input.dtype) && input.dtype != DType::uint8) return Tensor::zeros(input.dtype, shape);
  Tensor values = Tensor::allocate(DType::float32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(0, is_float(input.dtype) ? 1 : 255);
  for (float& value : values.elements<float>()) value = uniform(random);
  return convert(values, input.dtype);
}

}  // namespace thaw::core
