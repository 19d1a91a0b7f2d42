#pragma once

#include <string_view>

namespace thaw::core {

// A function's body names a tensor "node:argument:i", so reading one takes the op's output arguments, which
// files do not carry. Gives them in order, separated by spaces; a list is "name*attribute", where the
// attribute is its length or its types. Empty for an op that has one argument.
std::string_view output_arguments(std::string_view op);

}  // namespace thaw::core
