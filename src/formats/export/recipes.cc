#include "formats/export/recipes.h"

#include <bit>

#include "ops/order.h"
#include "ops/positions.h"
#include "ops/widen.h"

namespace thaw::core::exporting {

Val with_shape(Val x, const Shape& shape) {
  return merge(x.shape(), shape) == x.shape() ? x : ensure_shape(x, shape);
}

int64_t known_dim(Val x, int64_t axis) {
  if (x.shape()[axis] == kUnknown) refuse("a size that it needs is open in {}; give --shape", x.type());
  return x.shape()[axis];
}

Ints fixed_ints(Val x, std::string_view what) {
  if (!x.known_value()) refuse("{} must be constant; give --set or --shape", what);
  return x.known_value()->to_ints();
}

Val dims(Val x, int first, int last) {
  const Shape part = x.shape().slice(first, last);
  if (part.is_static()) return x.builder().constant(Tensor::of_ints(part.dims()));
  return cut_axis(dims(x), 0, first, last);
}

Val product_of_dims(Val x, int first, int last) {
  int64_t known = 1;
  Val open;
  for (int axis = first; axis < last; ++axis) {
    if (x.shape()[axis] != kUnknown) {
      known = Shape{known, x.shape()[axis]}.size();
    } else {
      open = open ? open * length(x, axis) : length(x, axis);
    }
  }
  if (!open) return x.builder().constant(Tensor::scalar(known));
  return known == 1 ? open : open * known;
}

Val longs(Builder& builder, const std::vector<Operand>& parts) {
  const Val beside = builder.number(0, DType::int64);
  Vals vectors;
  for (const Operand& part : parts) {
    const Val vector = flat(as_long(part.beside(beside)));
    if (vector.shape()[0] != 0) vectors.push_back(vector);
  }
  if (vectors.empty()) return builder.ints({}, DType::int64);
  return vectors.size() == 1 ? vectors[0] : concat(vectors, 0);
}

Val reshaped(Val x, const std::vector<Operand>& parts) { return reshape(x, longs(x.builder(), parts)); }

Val filled(Val scalar, const std::vector<Operand>& parts) {
  return broadcast_to(scalar, longs(scalar.builder(), parts));
}

Val cut_axis(Val x, int64_t axis, Operand start, Operand end, int64_t step) {
  return cut(x, longs(x.builder(), {start}), longs(x.builder(), {end}), {axis}, {step});
}

Val pad_axis(Val x, int64_t axis, Operand before, Operand after, Val value) {
  const int rank = known_rank(x);
  std::vector<Operand> margins(2 * static_cast<size_t>(rank), 0);
  const size_t place = 2 * static_cast<size_t>(positive_axis(x, axis));
  margins[place] = before;
  margins[place + 1] = after;
  return pad(x, reshape(longs(x.builder(), margins), Ints{rank, 2}), value);
}

Val true_positions(Val flags) { return flat(nonzero(flags)); }

Val ascending_order(Val x) { return top_k(-1 - as_long(x), dim(x, 0), true, DType::int64)[1]; }

Val lowest(Builder& builder, DType dtype) {
  return is_float(dtype) ? builder.number(-kInfinity, dtype) : builder.constant(lowest_finite(dtype));
}

Val highest(Builder& builder, DType dtype) {
  return is_float(dtype) ? builder.number(kInfinity, dtype) : builder.constant(highest_finite(dtype));
}

// A binary search, one bit of the count at a time.
Val count_before(Val sorted, Val values, bool counts_equals) {
  constexpr uint64_t kLongestRow = std::numeric_limits<int32_t>::max();
  const Val size = length(sorted, 1);
  const Val padded = pad_axis(sorted, 1, 1, 0);
  Val count = zeros(dims(values), DType::int64);
  const uint64_t longest = sorted.shape()[1] == kUnknown ? kLongestRow : sorted.shape()[1];
  for (uint64_t step = std::bit_floor(longest); step > 0; step /= 2) {
    const Val more = minimum(count + step, size);
    const Val last = gather(padded, more, 1, 1);
    count = select(counts_equals ? logical_not(less(values, last)) : less(last, values), more, count);
  }
  return count;
}

Val planar(Val x) {
  if (const Node* end = x.value()->produced_by(channels_last)) return {x.builder(), end->input(0)};
  return to_channels_first(x, known_rank(x));
}

Val interleaved(Val x) { return build(channels_last, {x}); }

}  // namespace thaw::core::exporting
