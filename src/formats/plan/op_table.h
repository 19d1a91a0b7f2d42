#pragma once

#include <span>
#include <string_view>

#include "ir/op.h"

namespace thaw::core::plan {

// Every op that a plan may hold: all but those that backends form.
std::span<const OpDef* const> stored_ops();

// Null if none of them has that name.
const OpDef* find_op(std::string_view name);

}  // namespace thaw::core::plan
