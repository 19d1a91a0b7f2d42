#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (a list for each component) {types, shapes} -> the first list. It makes one value of a tf.data dataset for
// the next op of the pipeline, whose lowering takes the lists from its operands; nothing then uses it.
extern const OpDef dataset;
}  // namespace op

}  // namespace thaw::core
