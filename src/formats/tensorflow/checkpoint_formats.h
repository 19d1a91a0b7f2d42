#pragma once

#include "formats/tensorflow/checkpoint.h"

namespace thaw::core {

// V2: an index, and shards of raw bytes.
Checkpoint::Catalog read_bundle_index(const std::string& prefix);
// V1: one table, or several, of tensors as protobuf messages.
Checkpoint::Catalog read_slice_files(const std::string& prefix);

}  // namespace thaw::core
