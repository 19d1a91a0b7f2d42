#pragma once

#include "ir/type.h"

// What --set and --shape mean, in any format.

namespace thaw::core {

// A value as typed after --set ("false", "0.5", "1,2,3"). One number fills a shape that is fixed.
Tensor parse_value(const std::string& text, const Type& type);

// Gives the input `name` the shape typed after --shape, which must have its rank.
void override_shape(std::string_view name, Type& type, const Shape& shape);

[[noreturn]] void fail_unnamed_shape(std::span<const std::string> inputs);
[[noreturn]] void fail_misnamed_shape(std::string_view name, std::span<const std::string> inputs);

}  // namespace thaw::core
