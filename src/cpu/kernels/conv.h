#pragma once

#include <vector>

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"

// Convolution as a product that reads its taps in place. No tensor here is empty, and `scale`, one factor for
// each output channel, may be null.

namespace thaw::core::cpu {

// Whether the padding is small enough to be written out, as these kernels do.
bool suits_direct_conv(const Geometry& geometry);

// From [taps, in_channels / groups, out_channels].
PackedMatrices pack_conv_filter(const Geometry& geometry, const float* filter, const float* scale);
void direct_conv(const Geometry& geometry, const float* input, const PackedMatrices& filter,
                 const Epilogue& epilogue, float* output, const BufferPool& scratch);

// The gradient of the convolution `forward` by its input: from its output's layout to its input's. The
// outputs at each remainder of the strides are a plain convolution with some of the taps, so no zeros are
// multiplied.
bool suits_transposed_conv(const Geometry& forward);
std::vector<PackedMatrices> pack_transposed_filter(const Geometry& forward, const float* filter,
                                                   const float* scale);
void transposed_conv(const Geometry& forward, const float* input, const std::vector<PackedMatrices>& filter,
                     const Epilogue& epilogue, float* output, const BufferPool& scratch);

}  // namespace thaw::core::cpu
