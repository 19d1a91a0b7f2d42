#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace thaw::core {

// The numbers and names in the text of an Object Detection API label map. A display name goes before a name.
std::vector<std::pair<int64_t, std::string>> parse_label_map(std::string_view text);

}  // namespace thaw::core
