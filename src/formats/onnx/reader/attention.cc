// Attention and its positions. Heads are [batch, heads, sequence, size].
#include <limits>

#include "formats/onnx/reader/operation.h"
#include "ops/matmul.h"
#include "ops/pad.h"

namespace thaw::core::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// A tensor of three axes has its heads side by side in the last.
Val split_heads(const Operation& n, Val x, std::string_view count_attribute) {
  require(known_rank(x) == 3 || known_rank(x) == 4, "it takes 3 or 4 axes, not the shape {}", x.shape());
  if (known_rank(x) == 4) return x;
  const int64_t heads = n.attrs.integer(count_attribute);
  return transpose(
      reshape(x, stack({length_of(x, 0), length_of(x, 1), n.index(heads), length_of(x, 2) / heads})),
      Ints{0, 2, 1, 3});
}

Val join_heads(Val x, Val like) {
  if (known_rank(like) == 4) return x;
  return reshape(transpose(x, Ints{0, 2, 1, 3}),
                 stack({length_of(x, 0), length_of(x, 2), length_of(x, 1) * length_of(x, 3)}));
}

// Each head of keys or values serves that many neighbouring heads of queries.
Val shared_among(Val x, Val queries) {
  if (x.shape()[1] != kUnknown && x.shape()[1] == queries.shape()[1]) return x;
  const Val heads = length_of(queries, 1);
  return gather(x, range(heads) / (heads / length_of(x, 1)), 1);
}

Val as_bias(Val is_allowed, DType dtype) {
  return select(is_allowed, is_allowed.builder().number(0, dtype), kMasked);
}

// A mask that is shorter than the keys hides the rest of them.
Val given_mask(Val mask, Val key_count, DType dtype) {
  mask = mask.dtype() == DType::boolean ? as_bias(mask, dtype) : cast(mask, dtype);
  const Val missing = key_count - length_of(mask, -1);
  if (missing.known_value() && missing.known_value()->to_int() == 0) return mask;
  const Val none = mask.builder().ints(Ints(known_rank(mask)), DType::int64);
  const Val after = concat({slice_axis(none, 0, 1), expand_dims(missing, 0)}, 0);
  return pad(mask, stack({none, after}, 1), mask.builder().number(kMasked, dtype));
}

// All that is added to the scores; unset if there is nothing.
Val score_bias(const Operation& n, Val queries, Val keys) {
  const DType dtype = queries.dtype();
  const Val key_positions = range(length_of(keys, 2));
  Val bias = n.optional(3) ? given_mask(n[3], length_of(keys, 2), dtype) : Val{};
  const auto allow = [&](Val is_allowed) {
    bias = bias ? bias + as_bias(is_allowed, dtype) : as_bias(is_allowed, dtype);
  };
  Val first_query = n.optional(4) ? length_of(n[4], 2) : n.index(0);
  if (n.optional(6)) {
    const Val lengths = with_trailing_axes(n[6], 3);
    first_query = lengths - length_of(queries, 2);
    allow(less(key_positions, lengths));
  }
  const Val distances = expand_dims(range(length_of(queries, 2)), 1) + first_query - key_positions;
  if (n.flag("is_causal")) allow(greater_equal(distances, 0));
  if (const int64_t left = n.integer("left_window_size", -1); left >= 0) allow(less_equal(distances, left));
  if (const int64_t right = n.integer("right_window_size", -1); right >= 0)
    allow(greater_equal(distances, -right));
  return bias;
}

Vals attention(const Operation& n) {
  const Val queries = split_heads(n, n[0], "q_num_heads");
  const auto with_past = [&](size_t i, size_t past) {
    const Val now = split_heads(n, n[i], "kv_num_heads");
    return n.optional(past) ? concat({n[past], now}, 2) : now;
  };
  const Val keys = with_past(1, 4);
  const Val values = with_past(2, 5);
  const DType dtype = queries.dtype();
  const Val scale = n.attrs.has("scale") ? n.builder.number(n.attrs.real("scale"), dtype)
                                         : rsqrt(cast(length_of(queries, 3), dtype));
  const Val scores = matmul(queries, shared_among(keys, queries), false, true) * scale;
  const double cap = n.real("softcap", 0);
  const Val capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Val bias = score_bias(n, queries, keys);
  const Val biased = bias ? capped + bias : capped;
  Val weights = cast(softmax(cast(biased, n.dtype("softmax_precision", dtype))), dtype);
  // A query that may see no key gives zeros.
  if (bias) weights = select(equal(reduce(Reduction::max, bias, Ints{-1}, true), kMasked), 0, weights);
  const Vals stages{scores, capped, biased, weights};
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode cannot be {}", stage);
  const Val y = matmul(weights, cast(shared_among(values, queries), dtype));
  return {join_heads(y, n[0]), keys, values, stages[stage]};
}

Val rotate(const Operation& n) {
  const Val x = split_heads(n, n[0], "num_heads");
  const auto angles = [&](size_t i) { return expand_dims(n.optional(3) ? gather(n[i], n[3]) : n[i], 1); };
  const int64_t stated = n.integer("rotary_embedding_dim", 0);
  const Val width = stated > 0 ? n.index(stated) : length_of(x, 3);
  const bool is_interleaved = n.flag("interleaved");
  const auto part = [&](Val begin, Val end, int64_t step) {
    return slice_axes(x, stack({begin}), stack({end}), n.indices({3}), n.indices({step}));
  };
  const Val real = is_interleaved ? part(n.index(0), width, 2) : part(n.index(0), width / 2, 1);
  const Val imaginary = is_interleaved ? part(n.index(1), width, 2) : part(width / 2, width, 1);
  const Val pairs =
      stack({angles(1) * real - angles(2) * imaginary, angles(2) * real + angles(1) * imaginary},
            is_interleaved ? 4 : 3);
  const Val turned = reshape(pairs, stack({length_of(x, 0), length_of(x, 1), length_of(x, 2), width}));
  return join_heads(stated > 0 ? concat({turned, slice_axis(x, 3, stated)}, 3) : turned, n[0]);
}

constexpr OpRule kRules[] = {
    {"Attention", [](Operation& n) { return attention(n); }, OpRule::widened},
    {"RotaryEmbedding", [](Operation& n) { return rotate(n); }, OpRule::widened},
};

}  // namespace

OpRules attention_rules() { return kRules; }

}  // namespace thaw::core::onnx
