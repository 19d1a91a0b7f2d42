#pragma once

#include "cpu/kernels/activation.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/packed.h"

// A convolution, a depthwise one and a 1x1 one, a few rows at a time: the wide tensors between them never
// exist whole, and never leave the cache of the core that made them.

namespace thaw::core::cpu {

struct BottleneckStage {
  Geometry geometry;
  const PackedMatrices* filter = nullptr;
  Epilogue epilogue;  // with a residual only in the last
};

// Whether the stages are of those kinds, in two dimensions, and so large that it pays.
bool suits_bottleneck(const Geometry& expand, const Geometry& depthwise, const Geometry& project);
void bottleneck(const std::array<BottleneckStage, 3>& stages, const float* input, float* output,
                const BufferPool& scratch);

}  // namespace thaw::core::cpu
