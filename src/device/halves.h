#pragma once

#include <unordered_set>

#include "device/placement.h"

namespace thaw::core::device {

// The float32 values that the device stores as float16: those that go straight into, or come straight out of,
// a layer with float16 weights, and that reach nothing but through another such layer. So a model's last
// layers give float32, and what is computed between two elementwise steps cannot overflow.
std::unordered_set<const Value*> find_halves(const Graph& graph, const Placement& placement);

}  // namespace thaw::core::device
