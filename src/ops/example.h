#pragma once

#include <map>

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (serialized tf.Examples: a scalar or a vector, a default for each dense feature) -> all the sparse
// features' indices, their values, their shapes; the dense features; the ragged ones' values, their splits.
// Attributes, each a list: "sparse_keys" and "sparse_types"; "dense_keys" and "dense_shapes" (the types are
// those of the defaults); "ragged_keys", "ragged_types" and "ragged_split_types".
// A dense feature with an empty default is required. One whose first dimension is unknown is padded to the
// longest in the batch with its default.
extern const OpDef parse_example;
}  // namespace op

// The type of every feature that the graph's parsers read, those in its regions included.
std::map<std::string, DType> example_feature_types(const Graph& graph);

}  // namespace thaw::core
