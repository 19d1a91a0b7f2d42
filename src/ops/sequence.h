// Ops on batches of sequences of different lengths.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, lengths) {batch_axis, time_axis} -> x, with the first steps of each sequence backwards.
extern const OpDef reverse_sequences;
// (tokens, parents: int32 [time, batch, beam], lengths [batch], end token) -> the sequences of a beam search,
// traced back from their last step. From its first end token on, a sequence holds nothing else.
extern const OpDef trace_beams;
}  // namespace op

Val reverse_sequences(Val x, Val lengths, int64_t batch_axis, int64_t time_axis);
Val trace_beams(Val tokens, Val parents, Val lengths, Val end_token);

}  // namespace thaw::core
