#include "ops/layout.h"

#include <bitset>
#include <numeric>

#include "ops/known.h"
#include "ops/shape.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

// The axes that the known entries name; none may come twice.
std::bitset<kMaxRank> distinct_axes(const KnownInts& axes, const Shape& x) {
  std::bitset<kMaxRank> named;
  for (int64_t i = 0; i < axes.size(); ++i) {
    if (!axes[i]) continue;
    const int axis = x.normalize_axis(*axes[i]);
    require(!named[axis], "axis {} is named twice", axis);
    named.set(axis);
  }
  return named;
}

void infer_transpose(Infer& in) {
  in.shape(1, 1);
  const Shape x = shape_with_entry_per_axis(in, 1, "the permutation");
  const KnownInts perm(in, 1);
  if (x.has_rank()) distinct_axes(perm, x);
  Shape result = x;
  for (int axis = 0; axis < x.rank(); ++axis) result.set(axis, perm[axis] ? x[*perm[axis]] : kUnknown);
  in.result(in.dtype(0), result);
}

// Fills the output, along whose axes the input has these strides.
void emit_strided(KernelCall& k, int64_t offset, const PerAxis& strides) {
  const Shape& shape = k.output_type().shape;
  const PerAxis target = row_major_strides(shape);
  StridedCopy copy(offset);
  for (int axis = 0; axis < shape.rank(); ++axis) copy.loop(shape[axis], strides[axis], target[axis]);
  emit_copy(k, 0, copy);
}

void run_transpose(KernelCall& k) {
  const PerAxis source = row_major_strides(k[0].shape());
  PerAxis strides{};
  std::ranges::transform(k[1].to_ints(), strides.begin(),
                         [&](int64_t axis) { return source[k[0].shape().normalize_axis(axis)]; });
  emit_strided(k, 0, strides);
}

void infer_broadcast_to(Infer& in) {
  require_integers(in, 1);
  const Shape& x = in.shape(0);
  Shape result = in.shape_from(1);
  if (result.has_rank()) {
    bool fits = x.rank() <= result.rank();
    for (int axis = -x.rank(); fits && axis < 0; ++axis)
      fits = x[axis] == 1 || compatible(x[axis], result[axis]);
    require(fits, "the shape {} cannot be broadcast to {}", x, result);
    for (int axis = -x.rank(); axis < 0; ++axis) {
      if (x[axis] != 1 && x[axis] != kUnknown) result.set(axis, x[axis]);
    }
  }
  in.result(in.dtype(0), result);
}

void run_broadcast_to(KernelCall& k) {
  emit_strided(k, 0, broadcast_strides(k[0].shape(), k.output_type().shape.rank()));
}

void infer_tile(Infer& in) {
  in.shape(1, 1);
  Shape shape = shape_with_entry_per_axis(in, 1, "the list of multiples");
  const KnownInts multiples(in, 1);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape.set(axis, multiply_dims(shape[axis], multiples.count_at(axis, "a multiple")));
  }
  in.result(in.dtype(0), shape);
}

void run_tile(KernelCall& k) {
  const Shape& x = k[0].shape();
  const Ints multiples = k[1].to_ints();
  const PerAxis source = row_major_strides(x);
  const PerAxis target = row_major_strides(k.output_type().shape);
  StridedCopy copy;
  for (int axis = 0; axis < x.rank(); ++axis) {
    copy.loop(multiples[axis], 0, x[axis] * target[axis]).loop(x[axis], source[axis], target[axis]);
  }
  emit_copy(k, 0, copy);
}

void infer_reverse(Infer& in) {
  in.shape(1, 1);
  const KnownInts axes(in, 1);
  if (in.shape(0).has_rank()) distinct_axes(axes, in.shape(0));
  in.result(in.dtype(0), in.shape(0));
}

void run_reverse(KernelCall& k) {
  const Shape& x = k[0].shape();
  PerAxis strides = row_major_strides(x);
  int64_t offset = 0;
  for (const int64_t axis : k[1].to_ints()) {
    int64_t& stride = strides[x.normalize_axis(axis)];
    offset += (x[axis] - 1) * stride;
    stride = -stride;
  }
  emit_strided(k, offset, strides);
}

void infer_roll(Infer& in) {
  require_integers(in, 1);
  require_integers(in, 2);
  require(in.shape(0).rank() != 0, "a scalar cannot be rolled");
  require(in.shape(1).rank() <= 1 && compatible(in.shape(1), in.shape(2)),
          "shifts of the shape {} do not go with axes of the shape {}", in.shape(1), in.shape(2));
  in.result(in.dtype(0), in.shape(0));
}

// A shift cuts an axis into a head and a tail that change places; each choice of them is one block to copy.
void run_roll(KernelCall& k) {
  const Shape& x = k[0].shape();
  const Ints amounts = k[1].to_ints(), axes = k[2].to_ints();
  PerAxis shifts{};
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t dim = std::max<int64_t>(x[axes[i]], 1);
    int64_t& shift = shifts[x.normalize_axis(axes[i])];
    shift = (shift + amounts[i] % dim + dim) % dim;
  }
  Shape pieces;
  for (int axis = 0; axis < x.rank(); ++axis) pieces.push_back(shifts[axis] == 0 ? 1 : 2);
  const PerAxis strides = row_major_strides(x);
  Coordinates is_tail(pieces);
  do {
    StridedCopy copy;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t head = x[axis] - shifts[axis];
      copy.from_offset += is_tail[axis] ? head * strides[axis] : 0;
      copy.to_offset += is_tail[axis] ? 0 : shifts[axis] * strides[axis];
      copy.loop(is_tail[axis] ? shifts[axis] : head, strides[axis], strides[axis]);
    }
    copy.run(k[0], k.output());
  } while (is_tail.advance());
}

constexpr OpDef layout_op(std::string_view name, void (*infer)(Infer&), void (*run)(KernelCall&)) {
  return {.name = name, .operands = {2}, .infer = infer, .reference = run, .moves = Moves::first_operand};
}

// The permutation that rotates the axes after the first, so that `second` comes second.
Ints rotation(int rank, int second) {
  Ints perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  if (rank > 2) std::rotate(perm.begin() + 1, perm.begin() + second, perm.end());
  return perm;
}

}  // namespace

const OpDef op::transpose = layout_op("Transpose", infer_transpose, run_transpose);
const OpDef op::broadcast_to = layout_op("BroadcastTo", infer_broadcast_to, run_broadcast_to);
const OpDef op::tile = layout_op("Tile", infer_tile, run_tile);
const OpDef op::reverse = layout_op("Reverse", infer_reverse, run_reverse);
const OpDef op::roll{"Roll", {3}, infer_roll, run_roll};

Val transpose(Val x, Val perm) { return build(op::transpose, {x, perm}); }
Val transpose(Val x, const Ints& perm) { return transpose(x, ints_beside(x, perm)); }
Val broadcast_to(Val x, Val shape) { return build(op::broadcast_to, {x, shape}); }
Val tile(Val x, Val multiples) { return build(op::tile, {x, multiples}); }
Val reverse(Val x, Val axes) { return build(op::reverse, {x, axes}); }
Val reverse(Val x, const Ints& axes) { return reverse(x, ints_beside(x, axes)); }
Val roll(Val x, Val shifts, Val axes) { return build(op::roll, {x, shifts, axes}); }

Val zeros(Val shape, DType dtype) {
  return broadcast_to(shape.builder().constant(Tensor::zeros(dtype, {})), shape);
}

Val zeros_like(Val x) { return zeros(shape_of(x, DType::int64), x.dtype()); }

Val full_like(Val x, double value) {
  return broadcast_to(x.builder().number(value, x.dtype()), shape_of(x, DType::int64));
}

Val to_channels_last(Val x, int rank) { return transpose(x, rotation(rank, 2)); }
Val to_channels_first(Val x, int rank) { return transpose(x, rotation(rank, rank - 1)); }

}  // namespace thaw::core
