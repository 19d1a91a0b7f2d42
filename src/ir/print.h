#pragma once

#include <string>

#include "ir/graph.h"

namespace thaw::core {

// The text form, for people and tests:
//   graph(%0: float32[?, 4]) {
//     %1: float32[?, 4] = Unary(%0) {function = "relu"}  # from 'relu'; %1 is 'relu:0'
//     yield %1
//   }
std::string to_string(const Graph& graph);
// An attribute as that form has it: function = "relu".
std::string show_attribute(const Attrs::Entry& entry);

}  // namespace thaw::core
