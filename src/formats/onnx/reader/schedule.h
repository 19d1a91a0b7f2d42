#pragma once

#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "onnx_model.pb.h"

namespace thaw::core::onnx {

using Names = std::vector<std::string_view>;
using NameSet = std::unordered_set<std::string_view>;
using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

// What it takes to compute some tensors.
struct Schedule {
  std::vector<const NodeProto*> nodes;  // each after those that it reads; otherwise in the file's order
  NameSet tensors;                      // all that they read, their subgraphs included, and the wanted ones
};

// The nodes behind those in `given` are left out. Fails on a cycle, or if two nodes make one tensor.
Schedule schedule(const Nodes& nodes, const Names& wanted, const NameSet& given = {});

}  // namespace thaw::core::onnx
