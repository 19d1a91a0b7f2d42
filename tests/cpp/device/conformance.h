// Thaw's own kernels against the reference kernels, one node at a time.
#pragma once

#include "base/convert.h"
#include "device/check.h"

namespace thaw::core::device {

// The first `fed` operands are inputs, and the others constants.
struct Case {
  const OpDef& op;
  std::vector<Tensor> operands;
  Attrs attrs{};
  size_t fed = 1;
};

// Expects it to run on the device, and to give the reference's results. Returns the kernel's name.
std::string conform(const Case& node, double tolerance = 0);
// The same, with the float32 inputs, results or both stored as float16.
void conform_in_halves(const Case& node, bool reads_halves, bool writes_halves);

inline Tensor ints(const Ints& values) { return Tensor::of_ints(values, DType::int32); }
inline Tensor one(int32_t value) { return Tensor::scalar(value); }
inline Attr text(const char* value) { return std::string(value); }

// Whole numbers from `least` to `most`, so that a narrow range has many ties.
Tensor whole(Random& random, DType dtype, const Shape& shape, int least = -100, int most = 100);
// With NaN, infinities and both zeros in about one place of `spacing`.
Tensor spiked(Random& random, Tensor floats, int spacing);

}  // namespace thaw::core::device
