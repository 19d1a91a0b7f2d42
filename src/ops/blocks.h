// Ops that move blocks of pixels between the spatial axes and the batch or the channels.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x [batch, spatial..., rest...], block [spatial], paddings [spatial, 2]) -> x padded with zeros, and then a
// batch for each place in a block.
extern const OpDef space_to_batch;
// (x, block, crops) -> the inverse.
extern const OpDef batch_to_space;
// (x [n, h, w, c]) {block} -> [n, h / block, w / block, block * block * c].
extern const OpDef space_to_depth;
// (x) {block} -> the inverse.
extern const OpDef depth_to_space;
}  // namespace op

Val space_to_batch(Val x, Val block, Val paddings);
Val batch_to_space(Val x, Val block, Val crops);
Val space_to_depth(Val x, int64_t block);
Val depth_to_space(Val x, int64_t block);

}  // namespace thaw::core
