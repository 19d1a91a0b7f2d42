#pragma once

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"

// Windows that treat each channel alone.

namespace thaw::core::cpu {

// From [taps, channels]; `scale` may be null.
// Also of groups so small that several fit in a vector.
bool suits_depthwise(const Geometry& geometry);
PackedMatrices pack_depthwise_filter(const Geometry& geometry, const float* filter, const float* scale);
void depthwise_conv(const Geometry& geometry, const float* input, const PackedMatrices& filter,
                    const Epilogue& epilogue, float* output);

// Padding takes no part in either, unless it is of zeros.
void max_pool(const Geometry& geometry, bool pads_with_zeros, const float* input, float* output);
void average_pool(const Geometry& geometry, bool pads_with_zeros, const float* input, float* output);

}  // namespace thaw::core::cpu
