#include "ops/join.h"

#include "ops/known.h"
#include "ops/shape.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

// Each part is a value of the graph, so a file must not ask for any number of them.
constexpr int64_t kMostParts = 1 << 16;

void infer_concat(Infer& in) {
  const int64_t axis = in.attrs.integer("axis");
  Shape joined = Shape::unranked();
  int64_t length = 0;
  for (int i = 0; i < in.count(); ++i) {
    Shape part = in.shape(i);
    length = add_dims(length, part[axis]);
    if (part.has_rank()) part.set(axis, kUnknown);
    require(compatible(joined, part),
            "input {} has the shape {}, and those before it {}: only axis {} may differ", i, in.shape(i),
            joined, axis);
    if (joined != part) joined = merge(joined, part);
  }
  if (joined.has_rank()) joined.set(axis, length);
  in.result(in.common_dtype(0, in.count()), joined);
}

void infer_stack(Infer& in) {
  Shape part = in.shape(0);
  for (int i = 1; i < in.count(); ++i) {
    if (part != in.shape(i)) part = merge(part, in.shape(i));
  }
  in.result(in.common_dtype(0, in.count()), with_new_axis(part, in.attrs.integer("axis"), in.count()));
}

// Seen as matrices whose rows are the axes before the joining one, the parts lie side by side.
void run_join(KernelCall& k) {
  Tensor& joined = k.output();
  if (joined.size() == 0) return;
  const int axis = joined.shape().normalize_axis(k.attrs.integer("axis"));
  const int64_t rows = size_between(joined.shape(), 0, axis);
  const int64_t row_length = joined.size() / rows;
  int64_t column = 0;
  for (int i = 0; i < k.count(); ++i) {
    const int64_t columns = k[i].size() / rows;
    StridedCopy(0, column).loop(rows, columns, row_length).loop(columns, 1, 1).run(k[i], joined);
    column += columns;
  }
}

// The sizes that operand 1 gives to the parts of `length`.
Ints given_sizes(Infer& in, int64_t count, int64_t length) {
  require(compatible(in.shape(1, 1)[0], count), "{} parts cannot have {} sizes", count, in.shape(1)[0]);
  const KnownInts given(in, 1);
  Ints sizes(count, kUnknown);
  int64_t sum = 0, open = 0, wildcards = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (given[i] == -1) {
      ++wildcards;
    } else {
      sizes[i] = given.count_at(i, "the size of a part");
    }
    open += sizes[i] == kUnknown;
    sum = add_dims(sum, std::max<int64_t>(sizes[i], 0));
  }
  require(wildcards <= 1, "only one part may have the size -1");
  if (length == kUnknown) return sizes;
  require(open > 0 ? sum <= length : sum == length, "the sizes add up to {}, and the axis has {}", sum,
          length);
  if (open == 1) std::ranges::replace(sizes, kUnknown, length - sum);
  return sizes;
}

void infer_split(Infer& in) {
  const int64_t axis = in.attrs.integer("axis");
  const int64_t count = checked_part_count(in.attrs);
  Shape part = in.shape(0);
  const Ints sizes = in.count() == 2 ? given_sizes(in, count, part[axis])
                                     : Ints(count, divide_dim(part[axis], count, "the axis to split"));
  in.results.reserve(count);
  for (const int64_t size : sizes) {
    if (part.has_rank()) part.set(axis, size);
    in.result(in.dtype(0), part);
  }
}

void run_split(KernelCall& k) {
  const Shape& x = k[0].shape();
  const int axis = x.normalize_axis(k.attrs.integer("axis"));
  const int64_t rows = size_between(x, 0, axis);
  const int64_t inner = size_between(x, axis + 1, x.rank());
  int64_t column = 0;
  for (int i = 0; i < k.output_count(); ++i) {
    const int64_t columns = k.output_type(i).shape[axis] * inner;
    emit_copy(k, i, StridedCopy(column).loop(rows, x[axis] * inner, columns).loop(columns, 1, 1));
    column += columns;
  }
}

}  // namespace

const OpDef op::concat{
    .name = "Concat",
    .operands = {1, Arity::kAny},
    .infer = infer_concat,
    .reference = run_join,
    .moves = Moves::all_operands,
};

const OpDef op::stack{
    .name = "Stack",
    .operands = {1, Arity::kAny},
    .infer = infer_stack,
    .reference = run_join,
    .moves = Moves::all_operands,
};

const OpDef op::split{
    .name = "Split",
    .operands = {1, 2},
    .infer = infer_split,
    .reference = run_split,
    .moves = Moves::first_operand,
};

int64_t checked_part_count(const Attrs& attrs) {
  const int64_t count = attrs.integer("count");
  require(count > 0, "a tensor cannot be split into {} parts", count);
  if (count > kMostParts) refuse("it splits a tensor into {} parts, and the limit is {}", count, kMostParts);
  return count;
}

Val concat(const Vals& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  return build(op::concat, parts, {{"axis", axis}});
}

Val stack(const Vals& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to stack");
  return build(op::stack, parts, {{"axis", axis}});
}

Vals split(Val x, int64_t axis, int64_t count) {
  return x.builder().add_all(op::split, {x}, {{"axis", axis}, {"count", count}});
}

Vals split(Val x, int64_t axis, int64_t count, Val sizes) {
  return x.builder().add_all(op::split, {x, sizes}, {{"axis", axis}, {"count", count}});
}

Vals unstack(Val x, int64_t axis, int64_t count) {
  require(compatible(x.shape()[axis], count), "axis {} of the shape {} does not hold {} slices", axis,
          x.shape(), count);
  Vals parts = count == 0 ? Vals{} : split(x, axis, count);
  for (Val& part : parts) part = squeeze(part, {axis});
  return parts;
}

}  // namespace thaw::core
