#include "rewrite/rules.h"

namespace thaw::core {

Rules portable_rules() {
  Rules rules;
  for (const Rules& group : {folding_rules(), control_rules(), layout_rules(), recognition_rules()}) {
    rules.insert(rules.end(), group.begin(), group.end());
  }
  return rules;
}

}  // namespace thaw::core
