// Regular expressions, in RE2's syntax. Patterns are scalar operands.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (strings, pattern) -> whether the whole of each matches.
extern const OpDef regex_match;
// (strings, pattern, rewrite) -> each with its first match rewritten, or all with "global".
extern const OpDef regex_replace;
// (strings, pattern whose first group is a delimiter, pattern of those to keep as tokens) -> the tokens that
// are not empty, where they begin, where they end, and their row splits.
extern const OpDef regex_split;
}  // namespace op

}  // namespace thaw::core
