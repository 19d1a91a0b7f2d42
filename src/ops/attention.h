#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (q [..., queries, depth], k [..., keys, depth], v [..., keys, width][, mask]) {scale, orders[, fill]}
// -> softmax(scale * q k' + mask) v, in float32, with the leading axes broadcast. With "fill" the mask is not
// added: the score is `fill` where it is zero. Backends form it at load.
extern const OpDef attention;
}  // namespace op

// The attribute "orders" holds four permutations of one rank, which leave the last axis in its place. q, k
// and v are their operands transposed by the first three, and the result is transposed by the fourth.
constexpr int kAttentionResult = 3;
std::span<const int64_t> attention_order(const Attrs& attrs, int which);

}  // namespace thaw::core
