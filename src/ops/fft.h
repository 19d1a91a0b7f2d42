#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// Fourier transforms over the last "rank" axes, 1 to 3. With "inverse" the result is divided by their size.
// (complex x) {"rank", "inverse"} -> complex, of the same shape.
extern const OpDef fft;
// (x, a length for each axis) {"rank", "inverse"}: from real numbers, cropped to those lengths, to the first
// length / 2 + 1 frequencies of the last axis; or back to real numbers with "inverse".
extern const OpDef real_fft;
}  // namespace op

// The first length / 2 + 1 frequencies, as complex128, of the last axis of x padded with zeros to `length`.
Tensor real_fft(const Tensor& x, int64_t length);

}  // namespace thaw::core
