#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/builder.h"

namespace thaw::core {

// What a rule returns: values equal to the node's outputs, or `{}` when the rule does not apply.
struct Replacement {
  Replacement() = default;
  Replacement(Val value) : values(Vals{value}) {}
  Replacement(Vals all) : values(std::move(all)) {}

  std::optional<Vals> values;
};

// A rule matches structure, never names. Its builder adds nodes just before the matched one. The driver then
// moves the uses and marks, erases what has died, and credits the new nodes with those nodes' sources.
struct Rule {
  std::string_view name;
  const OpDef* root;  // null for any op
  Replacement (*apply)(Node&, Builder&);
};

using Rules = std::vector<Rule>;

// Applies the rules, with type inference and the removal of dead and repeated nodes, until none applies.
//
// To find a bad rule, bisect on THAW_REWRITE_LIMIT=N: the process then applies only its first N rewrites, and
// names the last. THAW_VERIFY_IR=1 runs the verifier after every sweep.
void rewrite(Graph& graph, const Rules& rules);

}  // namespace thaw::core
