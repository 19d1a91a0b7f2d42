// keras.ops: shapes, indexing, joining and sorting.
#include <algorithm>

#include "formats/keras/arrays.h"
#include "formats/keras/operations.h"
#include "formats/keras/promotion.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

// Without an axis, numpy works on the flattened tensor.
Val flat_unless_axis(const Invocation& f, Val x) { return f["axis"] ? x : reshape(x, {-1}); }

Val wrapped(Val indices, Val size) {
  return select(less(indices, 0), indices + cast(size, indices.dtype()), indices);
}

Val expand_all(Invocation& f) {
  Val x = f.x();
  Ints axes = f["axis"].ints();
  const Shape result = Shape::of_rank(known_rank(x) + std::ssize(axes));
  for (int64_t& axis : axes) axis = result.normalize_axis(axis);
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = expand_dims(x, axis);
  return x;
}

Val transposed(Invocation& f) {
  const Val rank = rank_of(f.x());
  return transpose(f.x(), f["axes"] ? wrapped(f.vector("axes"), rank) : reverse(range(rank), Ints{0}));
}

Val move_axes(Invocation& f) {
  const Shape shape = Shape::of_rank(known_rank(f.x()));
  const Ints sources = f["source"].ints();
  const Ints places = f["destination"].ints(static_cast<int>(sources.size()), 0);
  Ints order(shape.rank(), kUnknown);
  for (size_t i = 0; i < sources.size(); ++i)
    order[shape.normalize_axis(places[i])] = shape.normalize_axis(sources[i]);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto free = std::ranges::find(order, kUnknown);
    if (std::ranges::count(order, axis) == 0 && free != order.end()) *free = axis;
  }
  return transpose(f.x(), order);
}

Val tiled(Invocation& f) {
  Val x = f.x();
  Ints repeats = f["repeats"].ints();
  while (known_rank(x) < std::ssize(repeats)) x = expand_dims(x, 0);
  repeats.insert(repeats.begin(), known_rank(x) - repeats.size(), 1);
  return tile(x, f.builder.ints(repeats));
}

Val padded(Invocation& f) {
  const Val margins =
      broadcast_to(f.tensor(f["pad_width"], DType::int32), f.builder.ints({known_rank(f.x()), 2}));
  const Val value = f["constant_values"] ? f.tensor(f["constant_values"], f.x().dtype()) : Val{};
  return pad(f.x(), margins, value, f["mode"].text("constant"));
}

Val rolled(Invocation& f) {
  const Val axes = f["axis"] ? f.vector("axis") : f.builder.ints({0});
  const Val both = broadcast_shapes(shape_of(axes), shape_of(f.vector("shift")));
  const Val y =
      roll(flat_unless_axis(f, f.x()), broadcast_to(f.vector("shift"), both), broadcast_to(axes, both));
  return reshape(y, shape_of(f.x()));
}

Vals split_at(Invocation& f) {
  const Config cuts = f["indices_or_sections"];
  const int64_t axis = f["axis"].integer(0);
  if (cuts.is_number()) return split(f.x(), axis, cuts.integer());
  Ints ends = cuts.ints();
  ends.push_back(kToEnd);
  Vals parts;
  for (size_t i = 0; i < ends.size(); ++i)
    parts.push_back(slice_axis(f.x(), axis, i == 0 ? 0 : ends[i - 1], ends[i]));
  return parts;
}

Val joined(Invocation& f, const std::vector<Config>& parts) {
  Vals values = promoted(f, parts);
  for (Val& value : values) value = flat_unless_axis(f, value);
  return concat(values, f["axis"].integer(0));
}

Val take(Invocation& f) {
  const Val x = flat_unless_axis(f, f.x());
  const int64_t axis = f["axis"].integer(0);
  return gather(x, wrapped(f.tensor(f["indices"]), dim(x, axis)), axis);
}

Val take_along_axis(Invocation& f) {
  const int64_t axis = f["axis"].integer(0);
  const Val x = move_axis(flat_unless_axis(f, f.x()), axis, -1);
  const Val indices = wrapped(move_axis(f.tensor(f["indices"]), axis, -1), dim(x, -1));
  const Val batch = broadcast_shapes(dims(x, 0, -1), dims(indices, 0, -1));
  const auto spread = [&](Val v) { return broadcast_to(v, concat({batch, dims(v, -1, kToEnd)}, 0)); };
  const int last = known_rank(x) - 1;
  return move_axis(gather(spread(x), spread(indices), last, last), -1, axis);
}

Val triangle(Invocation& f) {
  const Val above = range(dim(f.x(), -1)) - expand_dims(range(dim(f.x(), -2)), 1);
  const int64_t k = f["k"].integer(0);
  return select(f.op == "Tril" ? less_equal(above, k) : greater_equal(above, k), f.x(), zeros_like(f.x()));
}

Val difference(Invocation& f) {
  constexpr int64_t kHighestOrder = 64;
  const int64_t axis = f["axis"].integer(-1);
  if (f["n"].integer(1) > kHighestOrder)
    refuse("differences of an order above {} are not supported", kHighestOrder);
  Val x = f.x();
  for (int64_t i = 0; i < f["n"].integer(1); ++i) x = slice_axis(x, axis, 1) - slice_axis(x, axis, 0, -1);
  return x;
}

Val median(Invocation& f) {
  if (f["axis"].size() > 1) refuse("a median along several axes is not supported");
  const int64_t axis = f["axis"] ? f["axis"].ints().at(0) : 0;
  const Val sorted = sorted_along(flat_unless_axis(f, floating(f.x())), axis, false)[0];
  const Val middle = gather(sorted, stack({dim(sorted, axis) - 1, dim(sorted, axis)}) / 2, axis);
  const bool keeps_dims = f["keepdims"].flag(false);
  const Val y = reduce(Reduction::mean, middle, Ints{axis}, keeps_dims);
  return keeps_dims && !f["axis"] ? reshape(y, Ints(known_rank(f.x()), 1)) : y;
}

Val filled_like(Invocation& f, const Config& value) {
  const DType dtype = f.dtype(f.x().dtype());
  return broadcast_to(cast(f.tensor(value, dtype), dtype), shape_of(f.x()));
}

Val update_block(Invocation& f) {
  const Val begin = f.vector("start_indices");
  const Val updates = f.tensor(f["updates"], f.x().dtype());
  return update_slice(f.x(), begin, begin + shape_of(updates, begin.dtype()), full_like(begin, 1), updates);
}

constexpr Function kOperations[] = {
    {"Cast ConvertToTensor Array", "x dtype",
     [](Invocation& f) { return cast(f.x(), f.dtype(f.x().dtype())); }},
    {"SaturateCast", "x dtype", [](Invocation& f) { return saturating_cast(f.x(), f["dtype"].dtype()); }},
    {"StopGradient", "variable", [](Invocation& f) { return f.x(); }},
    {"ZerosLike", "x dtype", [](Invocation& f) { return filled_like(f, Config::parse("0")); }},
    {"OnesLike", "x dtype", [](Invocation& f) { return filled_like(f, Config::parse("1")); }},
    {"FullLike", "x fill_value dtype", [](Invocation& f) { return filled_like(f, f["fill_value"]); }},

    {"Reshape", "x newshape", [](Invocation& f) { return reshape(f.x(), f.vector("newshape")); }},
    {"Ravel", "x", [](Invocation& f) { return reshape(f.x(), {-1}); }},
    {"ExpandDims", "x axis", [](Invocation& f) { return expand_all(f); }},
    {"Squeeze", "x axis", [](Invocation& f) { return squeeze(f.x(), f["axis"].ints()); }},
    {"Transpose", "x axes", [](Invocation& f) { return transposed(f); }},
    {"Swapaxes", "x axis1 axis2",
     [](Invocation& f) { return swap_axes(f.x(), f["axis1"].integer(), f["axis2"].integer()); }},
    {"Moveaxis", "x source destination", [](Invocation& f) { return move_axes(f); }},
    {"BroadcastTo", "x shape", [](Invocation& f) { return broadcast_to(f.x(), f.vector("shape")); }},
    {"Tile", "x repeats", [](Invocation& f) { return tiled(f); }},
    {"Repeat", "x repeats axis", [](Invocation& f) { return repeat(f.x(), f["repeats"], f["axis"]); }},
    {"Pad", "x constant_values pad_width mode", [](Invocation& f) { return padded(f); }},
    {"Flip", "x axis", [](Invocation& f) { return reverse(f.x(), f.axes(f.x())); }},
    {"Flipud", "x", [](Invocation& f) { return reverse(f.x(), Ints{0}); }},
    {"Fliplr", "x", [](Invocation& f) { return reverse(f.x(), Ints{1}); }},
    {"Roll", "x shift axis", [](Invocation& f) { return rolled(f); }},

    {"Concatenate", "xs axis", [](Invocation& f) { return joined(f, f.at(0).items()); }},
    {"Append", "x1 x2 axis", [](Invocation& f) { return joined(f, {f.at(0), f.at(1)}); }},
    {"Stack", "x axis",
     [](Invocation& f) { return stack(promoted(f, f.at(0).items()), f["axis"].integer(0)); }},
    {"Hstack", "xs",
     [](Invocation& f) {
       const Vals parts = promoted(f, f.at(0).items());
       return concat(parts, known_rank(parts[0]) == 1 ? 0 : 1);
     }},
    {"Vstack", "xs",
     [](Invocation& f) {
       Vals parts = promoted(f, f.at(0).items());
       for (Val& part : parts) part = known_rank(part) < 2 ? reshape(part, {1, -1}) : part;
       return concat(parts, 0);
     }},
    {"Split", "x indices_or_sections axis", [](Invocation& f) { return split_at(f); }},
    {"Unstack", "x num axis",
     [](Invocation& f) {
       return unstack(f.x(), f["axis"].integer(0), f["num"].integer(f.x().shape()[f["axis"].integer(0)]));
     }},

    {"GetItem", "x key", [](Invocation& f) { return subscript(f, f.x(), f["key"]); }},
    {"Slice", "inputs start_indices shape",
     [](Invocation& f) { return slice(f.x(), f.vector("start_indices"), f.vector("shape")); }},
    {"SliceUpdate", "inputs start_indices updates", [](Invocation& f) { return update_block(f); }},
    {"Take", "x indices axis", [](Invocation& f) { return take(f); }},
    {"TakeAlongAxis", "x indices axis", [](Invocation& f) { return take_along_axis(f); }},
    {"Scatter:ScatterNd", "indices values shape",
     [](Invocation& f) { return f.apply({f.x(), f.tensor(f["values"]), f.vector("shape")}); }},
    {"ScatterUpdate", "inputs indices updates",
     [](Invocation& f) {
       return scatter(Combine::replace, f.x(), f.tensor(f["indices"]), f.tensor(f["updates"], f.x().dtype()));
     }},
    {"Tril Triu", "x k", [](Invocation& f) { return triangle(f); }},
    {"Diff", "a n axis", [](Invocation& f) { return difference(f); }},

    {"Sort Argsort", "x axis",
     [](Invocation& f) {
       return sorted_along(flat_unless_axis(f, f.x()), f["axis"].integer(0), false)[f.op == "Sort" ? 0 : 1];
     }},
    {"Median", "x axis keepdims", [](Invocation& f) { return median(f); }},
    {"TopK", "x k sorted is_stable",
     [](Invocation& f) { return top_k(f.x(), f.tensor(f["k"]), f["sorted"].flag(true)); }},
};

}  // namespace

Functions array_operations() { return kOperations; }

}  // namespace thaw::core::keras
