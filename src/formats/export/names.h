#pragma once

#include <string>
#include <unordered_map>

#include "ir/graph.h"

namespace thaw::core::exporting {

// Hands out names that differ from each other, and always the same ones for the same requests.
class Names {
 public:
  // `wanted` itself the first time, and then with a number after it.
  std::string unique(const std::string& wanted);

 private:
  std::unordered_map<std::string, int64_t> taken_;  // with the last number that was put after each
};

// The source node that it came from, or else its op, as printable text.
std::string name_of(const Node& node);

}  // namespace thaw::core::exporting
