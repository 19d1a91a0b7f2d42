#pragma once

#include "ir/builder.h"
#include "ops/window.h"

// Convolution and pooling of [batch, channels, spatial...] tensors. Each moves the channels last and back
// again, and the rewrites cancel those transposes between one layer and the next.

namespace thaw::core::channels_first {

struct Sliding {
  enum class Padding : uint8_t {
    given,
    same_upper,  // the output is ceil(input / stride) long, and an odd margin goes after the input
    same_lower,  // or before it
  };

  // Each list has an entry for each spatial axis, or is empty for steps of one and no margins.
  Ints strides;
  Ints dilations;
  Ints pads_before;
  Ints pads_after;
  Padding padding = Padding::given;
  bool rounds_up = false;  // a pool's last window may overhang the padding, if it starts inside the input
};

// A vector with an entry for each channel of `x`, so that it broadcasts against `x`.
Val per_channel(Val vector, Val x);

// The filter is [out, in / groups, spatial...]; the groups follow from the shapes.
Val convolve(Val x, Val filter, const Sliding& sliding);
// The filter is [in, out / groups, spatial...]. `output_padding` lengthens each spatial axis at its end. If
// `output_size` is not empty it gives those axes, and the margins follow from it.
Val convolve_transposed(Val x, Val filter, int64_t groups, const Sliding& sliding, Ints output_padding = {},
                        const Ints& output_size = {});

Val pool_maxima(Val x, const Ints& size, const Sliding& sliding);
// Where each window's first maximum is among all elements of `x`, as int64.
Val pool_positions(Val x, const Ints& size, const Sliding& sliding, bool is_column_major = false);
Val pool_averages(Val x, const Ints& size, const Sliding& sliding, bool counts_padding);
Val pool_sums(Val x, const Ints& size, const Sliding& sliding);

// [batch, channels, height, width] to and from blocks of pixels. In the channels, the place in the block
// varies slowest if `blocks_first`, and else fastest.
Val space_to_depth(Val x, int64_t block, bool blocks_first);
Val depth_to_space(Val x, int64_t block, bool blocks_first);

}  // namespace thaw::core::channels_first
