#pragma once

#include <string_view>
#include <vector>

namespace thaw::core {

// The parts of `text` between its spaces.
std::vector<std::string_view> words(std::string_view text);
// Whether `op` is one of `names`, which are separated by spaces.
bool is_one_of(std::string_view op, std::string_view names);

}  // namespace thaw::core
