#include "device/phases.h"

#include "device/box_rules.h"
#include "device/narrow_weights.h"
#include "rewrite/rules.h"

namespace thaw::core::device {

std::vector<Rules> phases() {
  // A recurrent loop stays a loop, whose steps are replayed as graphs.
  Rules compounds;
  for (const Rules& group : {activation_rules(), layer_norm_rules(), attention_rules(), indexing_rules()})
    compounds.insert(compounds.end(), group.begin(), group.end());
  // The others tidy up what a loop over classes leaves.
  Rules suppression;
  for (const Rules& group : {class_nms_rules(), folding_rules(), layout_rules(), indexing_rules()})
    suppression.insert(suppression.end(), group.begin(), group.end());
  return {half_marking_rules(), full_widening_rules(), compounds,      suppression,
          fusion_rules(),       box_decoding_rules(),  formula_rules()};
}

}  // namespace thaw::core::device
