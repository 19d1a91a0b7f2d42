#pragma once

#include <limits>

#include "formats/export/ops.h"
#include "formats/export/rules.h"
#include "lower/arrays.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"

// What the rules of this folder are written with. Sizes and indices are int64 throughout.

namespace thaw::core::exporting {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::string_view kOpenRank = "the number of dimensions is not known; give --shape";

// The node that a rule takes apart.
struct Site {
  Val operator[](size_t i) const { return {builder, node.input(i)}; }
  size_t count() const { return node.inputs().size(); }
  const Type& result(size_t i = 0) const { return node.output(i)->type; }

  Node& node;
  Builder& builder;
  const Attrs& attrs;
};

// `x`, known to have that shape too.
Val with_shape(Val x, const Shape& shape);

// Makes a Rule's function of one that takes a Site. Its results keep all that was known of their shapes.
template <Replacement (*kExpand)(const Site&)>
Replacement expanding(Node& node, Builder& builder) {
  Replacement replacement = kExpand({node, builder, node.attrs()});
  for (size_t i = 0; replacement.values && i < replacement.values->size(); ++i) {
    Val& value = (*replacement.values)[i];
    value = with_shape(value, node.output(i)->type.shape);
  }
  return replacement;
}

// These refuse what is known only at run time.
int64_t known_dim(Val x, int64_t axis);
Ints fixed_ints(Val x, std::string_view what);

inline Val as_long(Val x) { return cast(x, DType::int64); }
inline Val as_float(Val x) { return cast(x, DType::float32); }
inline Val length(Val x, int64_t axis = 0) { return length_of(x, axis); }
inline Val dims(Val x) { return dims_of(x); }
Val dims(Val x, int first, int last);
inline Val dims(Val x, int first) { return dims(x, first, known_rank(x)); }
Val product_of_dims(Val x, int first, int last);
inline Val positions(Val x, int64_t axis = 0) { return range(length(x, axis)); }
inline Val flat(Val x) { return x.shape().rank() == 1 ? x : reshape(x, Ints{-1}); }
// The numbers, scalars and vectors end to end.
Val longs(Builder& builder, const std::vector<Operand>& parts);
Val reshaped(Val x, const std::vector<Operand>& parts);
Val filled(Val scalar, const std::vector<Operand>& parts);

Val cut_axis(Val x, int64_t axis, Operand start, Operand end, int64_t step = 1);
Val pad_axis(Val x, int64_t axis, Operand before, Operand after, Val value = {});

// The positions in a vector of flags that are true.
Val true_positions(Val flags);
// The order that sorts a vector of integers upwards; equal ones keep theirs.
Val ascending_order(Val x);
// The least and the greatest value of a type: infinite for floats.
Val lowest(Builder& builder, DType dtype);
Val highest(Builder& builder, DType dtype);
// How many of each row's sorted elements [rows, n] come before each of the values [rows, m].
Val count_before(Val sorted, Val values, bool counts_equals);

// [batch, spatial..., channels] to [batch, channels, spatial...], and back.
Val planar(Val x);
Val interleaved(Val x);

}  // namespace thaw::core::exporting
