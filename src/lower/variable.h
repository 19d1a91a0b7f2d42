#pragma once

#include "ir/attrs.h"

namespace thaw::core {

// The name in a session of the variable that a node with these attributes declares.
std::string variable_name(const Attrs& attrs, std::string_view node_name);

}  // namespace thaw::core
