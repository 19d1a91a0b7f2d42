#pragma once

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"

// Windows that treat each channel alone.

namespace thaw::core::cpu {

// From [taps, channels]; `scale` may be null.
PackedMatrices pack_depthwise_filter(const Geometry& geometry, const float* filter, const float* scale);
void depthwise_conv(const Geometry& geometry, const float* input, const PackedMatrices& filter,
                    const Epilogue& epilogue, float* output);

// Padding takes no part in either.
void max_pool(const Geometry& geometry, const float* input, float* output);
void average_pool(const Geometry& geometry, const float* input, float* output);

}  // namespace thaw::core::cpu
