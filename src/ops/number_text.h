// Numbers as text, and back.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x) -> each element as printf writes it with the "flag" (one character or none), "width" and "precision"
// (-1 for none), and for floats the "style" "f", "e" or "g". Booleans are "true" and "false".
extern const OpDef as_string;
// (strings) {dtype} -> the numbers that they spell. Anything else is an error.
extern const OpDef parse_number;
// (tensors) -> a scalar: the "pieces" of text with a summary of a tensor between each two. It shows
// "edge_items" at both ends of each axis, or everything if that is negative.
extern const OpDef format_tensors;
}  // namespace op

// The kernel of parse_number.
void parse_numbers(std::span<const std::string> texts, Tensor& numbers);

}  // namespace thaw::core
