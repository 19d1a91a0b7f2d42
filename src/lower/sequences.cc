#include "lower/sequences.h"

#include "ops/gather.h"
#include "ops/shape.h"

namespace thaw::core {

Recurrence run_sequences(Val sums, Val lengths, const Vals& initial, bool has_output, bool is_backward,
                         FunctionRef<Vals(Val, const Vals&)> step) {
  if (lengths) lengths = expand_dims(cast(lengths, DType::int32), 1);
  return run_recurrence(dim(sums, 0), dim(sums, 0), initial, has_output ? 1 : 0, is_backward,
                        [&](Val t, const Vals& state) {
                          Vals next = step(gather(sums, t), state);
                          if (!lengths) return Recurrence{next, {next[0]}};
                          const Val is_running = less(t, lengths);
                          const Val output = select(is_running, next[0], 0);
                          for (size_t i = 0; i < next.size(); ++i)
                            next[i] = select(is_running, next[i], state[i]);
                          return Recurrence{next, {output}};
                        });
}

}  // namespace thaw::core
