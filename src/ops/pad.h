#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, paddings [rank, 2], scalar value) {mode} -> x with margins. In the mode "constant" they hold the value;
// "symmetric" mirrors x, and "reflect" mirrors it without repeating the edge.
extern const OpDef pad;
}  // namespace op

// With zeros where `value` is unset.
Val pad(Val x, Val paddings, Val value = {}, std::string_view mode = "constant");
// `paddings` has the margins before and after the first axis, then those of the second, and so on.
Val pad(Val x, const Ints& paddings, Val value = {}, std::string_view mode = "constant");

}  // namespace thaw::core
