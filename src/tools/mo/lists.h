#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/attrs.h"

// The lists that Model Optimizer's options take.

namespace thaw::core::mo {

// `name[1 2]{f32}->value`, of which every part may be missing.
struct Item {
  std::string name;
  std::optional<std::string> numbers;  // what is between the square or round brackets
  std::string type;
  std::optional<std::string> value;
};

// Split at the commas that are not in brackets.
std::vector<Item> parse_items(std::string_view text);
// Items that all have numbers and at most a name besides. Bare numbers are one item.
std::vector<Item> parse_tuples(std::string_view text);

// With commas or blanks between the numbers; -1 and ? leave a dimension open.
Shape parse_shape(std::string_view numbers);
std::vector<float> parse_floats(const std::string& numbers);

}  // namespace thaw::core::mo
