#pragma once

#include "device/kernels/box_decoding.h"
#include "device/kernels/boxes.h"
#include "device/kernels/elements.h"
#include "device/kernels/images.h"
#include "device/kernels/layers.h"
#include "device/kernels/moves.h"
#include "device/kernels/reductions.h"
#include "device/kernels/selection.h"

namespace thaw::core::device::kernels {

template <typename... Kernels>
struct List {};

using All =
    List<Convert, Copy, Transpose, Join, Pad, Gather, OneHot, Range, Pool, ResizeNearest, ResizeBilinear, Lrn,
         PreparePicture, Reduce<FloatFolding>, Reduce<IntegerFolding>, Reduce<KeyFolding>, Cumulative,
         Softmax, LayerNorm, Nonzero, SortSpans, MergeLists, HeapTopK, DecodeBoxes, Admit, Suppress,
         ListDetections, FinishLayer, PlainConvolution, PlainProduct, MaskedSoftmax, Requantize>;

// Whether it runs once for each block, with shared memory, rather than once for each index.
template <typename Kernel>
concept Cooperative = requires { typename Kernel::Shared; };

}  // namespace thaw::core::device::kernels
