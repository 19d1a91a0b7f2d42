#pragma once

#include <span>

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"

// 3x3 convolution with stride 1 by Winograd's F(2x2, 3x3) and F(4x4, 3x3), which take 4/9 and 1/4 of the
// multiplications, and 16/9 and 4 times the weights. It may be dilated, and have any window along a third
// axis.

namespace thaw::core::cpu {

bool suits_winograd(const Geometry& geometry);
// The tile, 2 or 4, that should be fastest; 0 if the direct convolution should.
int choose_winograd_tile(const Geometry& geometry);

PackedMatrices pack_winograd_filter(const Geometry& geometry, int tile, const float* filter,
                                    const float* scale);
// `wanted`, unless it is empty, has a flag for each pixel of one output image; only the tiles that hold a
// flagged pixel are then written.
void winograd_conv(const Geometry& geometry, int tile, const float* input, const PackedMatrices& filter,
                   const Epilogue& epilogue, float* output, std::span<const uint8_t> wanted = {});

}  // namespace thaw::core::cpu
