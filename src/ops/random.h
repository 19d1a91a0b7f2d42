#pragma once

#include "ir/builder.h"

// A generator is a uint64[3] with the key and the counter of Philox. Only `random_stream` has state: the ops
// that draw numbers are functions of their generator, and give the numbers that TensorFlow's CPU kernels do.

namespace thaw::core::op {

// (int64 blocks) {stream, seed, seed2} -> the generator of the session's stream of that name, which then
// moves on by that many blocks. If both seeds are 0, each session has others.
extern const OpDef random_stream;
// (two integers) -> a generator.
extern const OpDef random_seed;
// (generator, shape) {distribution, dtype}: floats that are "uniform" in [0, 1), "normal", or
// "truncated_normal" within two deviations.
extern const OpDef random_floats;
// (generator, shape[, low, high]) {dtype}: uniform in [low, high), or over the whole type.
extern const OpDef random_integers;
// (generator, count) -> 0 to count - 1 in a random order, as int64.
extern const OpDef random_permutation;
// (generator, logits [batch, classes], count) {dtype} -> [batch, count] classes.
extern const OpDef random_classes;

}  // namespace thaw::core::op
