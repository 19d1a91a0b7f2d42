#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/tensor.h"

namespace thaw::core {

// The features of a tf.Example by name. Each is a vector of float32, int64 or string; a feature that is
// present with no kind of list is left out.
using Example = std::map<std::string, Tensor>;

Example parse_example(std::string_view bytes);
// The tensors may have any shape.
std::string serialize_example(const Example& example);

}  // namespace thaw::core
