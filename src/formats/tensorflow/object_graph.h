#pragma once

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/signatures.h"

namespace thaw::core {

// For a TensorFlow 2 model that was saved without signatures: makes one of each method of the saved object,
// with
// `__call__` as the default, and adds the nodes that call them to the graph. A method that captures anything
// but variables and constants gets none. `checkpoint` may be null.
std::vector<StoredSignature> add_method_signatures(proto::MetaGraphDef& meta, const Checkpoint* checkpoint);

}  // namespace thaw::core
