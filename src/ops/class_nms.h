#pragma once

#include <optional>

#include "ir/graph.h"

namespace thaw::core {

namespace op {
// (float32 boxes [n, 4], scores [n, classes]) {most, entry_threshold, overlap_threshold, score_threshold}
// -> int32 rows [classes, most], their scores [classes, most], their numbers [classes]: for each class, the
// padded Nms of the boxes whose scores are above `entry_threshold`. Backends form it at load.
extern const OpDef class_nms;
}  // namespace op

// For a ClassNms that does for each class what the Nms does; nothing if there is none.
std::optional<Attrs> class_nms_attrs(const Node& nms, double entry_threshold);

}  // namespace thaw::core
