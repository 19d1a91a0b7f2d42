#pragma once

#include <map>

#include "formats/tensorflow/entry.h"

namespace thaw::core {

namespace proto {
class CollectionDef;
class MetaGraphDef;
}  // namespace proto

struct StoredSignature {
  std::string name;
  std::vector<NamedTensor> inputs;  // in natural order, like the outputs
  std::vector<NamedTensor> outputs;
  std::map<std::string, Tensor> defaults;  // of inputs
};

inline constexpr std::string_view kDefaultSignature = "serving_default";
// The signature that names a SavedModel's init op as its output.
inline constexpr std::string_view kInitSignature = "__saved_model_init_op";

// An empty one if the MetaGraph lacks it.
const proto::CollectionDef& collection(const proto::MetaGraphDef& meta, std::string_view key);

// Those of a SavedModel or of a session bundle, in natural order. A sparse or composite tensor is one input
// or output for each of its parts.
std::vector<StoredSignature> read_signatures(const proto::MetaGraphDef& meta);

// The ones to load, the default first; none if the graph's inputs and outputs are to be found without one.
std::vector<StoredSignature> choose_signatures(std::vector<StoredSignature> all,
                                               const ImportOptions& options);

// Compares runs of digits as numbers, so that "output_2" comes before "output_10".
bool is_naturally_before(std::string_view a, std::string_view b);

}  // namespace thaw::core
