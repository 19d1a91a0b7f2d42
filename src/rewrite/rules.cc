#include "rewrite/rules.h"

namespace thaw::core {
namespace {

Rules joined(std::initializer_list<Rules> groups) {
  Rules rules;
  for (const Rules& group : groups) rules.insert(rules.end(), group.begin(), group.end());
  return rules;
}

}  // namespace

Rules portable_rules() {
  return joined({folding_rules(), control_rules(), layout_rules(), recognition_rules()});
}

Rules compound_rules() {
  return joined(
      {activation_rules(), layer_norm_rules(), attention_rules(), recurrence_rules(), indexing_rules()});
}

// Little follows from the number of strings, as what is parsed from them has shapes of its own.
bool awaits_shapes(const Graph& graph) {
  const Graph* outermost = &graph;
  while (outermost->parent()) outermost = &outermost->parent()->graph();
  bool has_open_shape = false;
  for (const auto& parameter : outermost->parameters()) {
    if (!is_plain(parameter->type.dtype)) return false;
    has_open_shape |= !parameter->type.shape.is_static();
  }
  return has_open_shape;
}

}  // namespace thaw::core
