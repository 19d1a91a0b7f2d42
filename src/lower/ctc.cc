// Connectionist temporal classification.
#include "ops/ctc.h"

#include "lower/families.h"

namespace thaw::core {
namespace {

constexpr Lowering kLowerings[] = {
    {"CTCGreedyDecoder",
     [](Call& c) {
       return c.builder.add_all(
           op::ctc_greedy, c.inputs,
           {{"blank", c.integer("blank_index", -1)}, {"merge_repeated", c.flag("merge_repeated", false)}});
     }},
    {"CTCBeamSearchDecoder",
     [](Call& c) {
       return c.builder.add_all(op::ctc_beam_search, c.inputs,
                                {{"beam_width", c.attrs.integer("beam_width")},
                                 {"paths", c.attrs.integer("top_paths")},
                                 {"merge_repeated", c.flag("merge_repeated", true)}});
     }},
    {"CTCLoss",
     [](Call& c) {
       return c.builder.add_all(op::ctc_loss, {c[0], c[3], c[1], c[2]},
                                {{"collapse_repeated", c.flag("preprocess_collapse_repeated", false)},
                                 {"merge_repeated", c.flag("ctc_merge_repeated", true)},
                                 {"ignore_longer", c.flag("ignore_longer_outputs_than_inputs", false)}});
     },
     1},
};

}  // namespace

Family ctc_lowerings() { return kLowerings; }

}  // namespace thaw::core
