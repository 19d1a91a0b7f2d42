#pragma once

#include <optional>
#include <string>

#include "ir/module.h"

// What can be proved, from a portable graph alone, about which inputs each output depends on.

namespace thaw::core::serve {

// Nothing if it is proved that, when every input without a default has the same number of rows and the others
// are not fed, each output has that many rows too, and its row i follows from the inputs' row i alone.
// Otherwise what stands in the way, such as "node 'mean' (Reduce) may mix rows".
std::optional<std::string> find_obstacle_to_batching(const Entry& entry);

// Whether there is one input, and each element of every output is one function of its element at that place.
bool is_elementwise(const Entry& entry);

}  // namespace thaw::core::serve
