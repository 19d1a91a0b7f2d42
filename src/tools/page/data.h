#pragma once

#include <string>

#include "tools/inspect.h"

namespace thaw::core {

// What the page's script reads, as JSON. With no "<" in it, no name can end the element that holds it.
std::string page_data(const Inspection& inspection, const Diagram& diagram);

}  // namespace thaw::core
