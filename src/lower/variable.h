#pragma once

#include "ir/attrs.h"

namespace thaw::core {

// Import sets this attribute on an update whose variable was replaced by a constant. It then stores nothing,
// and gives what the variable's new value would have been.
inline constexpr std::string_view kUpdatesConstant = "_updates_constant";

// The name in a session of the variable that a node with these attributes declares.
std::string variable_name(const Attrs& attrs, std::string_view node_name);

}  // namespace thaw::core
