// Hashes of strings and of crossed features. Trained weights are indexed by them, so they never change.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (strings) -> their int64 hashes modulo "buckets". The "function" is "farmhash", "murmur", or "siphash"
// with a "key" of two numbers.
extern const OpDef hash_bucket;
// (x) -> the 8 bytes of FarmHash's fingerprint of each row.
extern const OpDef fingerprint;
// (columns of strings or int64) -> for each row, every combination of one value from each column.
// "columns" has a letter for each: "D" is a matrix, "R" values and row splits, and "S" the indices, values
// and shape of a sparse matrix. The result is a sparse matrix too, or with "splits_type" values and splits.
// The "function" that combines is "join", with a "separator", or a hash modulo "buckets" (0: no limit):
// "seeded" starts from the "key", and "farmhash" and "siphash" (with that key) from the first column.
extern const OpDef cross;
}  // namespace op

}  // namespace thaw::core
