#include "ops/blocks.h"

#include "ops/known.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

// What SpaceToBatch and BatchToSpace know of their block and their margins.
struct Blocking {
  explicit Blocking(Infer& in) : block(in, 1), margins(in, 2) {
    const Shape pairs{in.shape(1, 1)[0], 2};
    require(compatible(in.shape(2), pairs), "the margins should have the shape {}, not {}", pairs,
            in.shape(2));
    axes = merge(in.shape(2), pairs)[0];
    require(!in.shape(0).has_rank() || in.shape(0).rank() > std::max<int64_t>(axes, 0),
            "the shape {} has too few axes for a batch and the block", in.shape(0));
  }

  int64_t side(int i) const {
    require(block[i].value_or(1) > 0, "a block cannot have a side of {}", block[i].value_or(1));
    return block[i].value_or(kUnknown);
  }
  int64_t margin(int i) const {
    return add_dims(margins.count_at(2 * i, "a margin"), margins.count_at(2 * i + 1, "a margin"));
  }

  KnownInts block, margins;
  int64_t axes;
};

void infer_space_to_batch(Infer& in) {
  const Blocking blocking(in);
  Shape shape = in.shape(0);
  if (!shape.has_rank() || blocking.axes == kUnknown)
    return in.result(in.dtype(0), Shape::of_rank(shape.rank()));
  for (int i = 0; i < blocking.axes; ++i) {
    const int64_t padded = add_dims(shape[i + 1], blocking.margin(i));
    shape.set(i + 1, divide_dim(padded, blocking.side(i), "a padded dimension"));
    shape.set(0, multiply_dims(shape[0], blocking.side(i)));
  }
  in.result(in.dtype(0), shape);
}

void infer_batch_to_space(Infer& in) {
  const Blocking blocking(in);
  Shape shape = in.shape(0);
  if (!shape.has_rank() || blocking.axes == kUnknown)
    return in.result(in.dtype(0), Shape::of_rank(shape.rank()));
  int64_t places = 1;
  for (int i = 0; i < blocking.axes; ++i) {
    const int64_t whole = multiply_dims(shape[i + 1], blocking.side(i));
    const int64_t crop = blocking.margin(i);
    const bool is_known = whole != kUnknown && crop != kUnknown;
    require(!is_known || crop <= whole, "{} cannot be cropped from a dimension of {}", crop, whole);
    shape.set(i + 1, is_known ? whole - crop : kUnknown);
    places = multiply_dims(places, blocking.side(i));
  }
  shape.set(0, divide_dim(shape[0], places, "the batch"));
  in.result(in.dtype(0), shape);
}

// Gives, for each place in a block, the copy from the spatial form to the batches of that place.
void for_each_place(const KernelCall& k, const Shape& space, const Shape& batches,
                    FunctionRef<void(const StridedCopy&)> visit) {
  if (space.size() == 0) return;
  const Shape block(k[1].to_ints());
  const Ints margins = k[2].to_ints();
  const PerAxis source = row_major_strides(space);
  const PerAxis target = row_major_strides(batches);
  Coordinates place(block);
  for (int64_t batch = 0; batch < batches[0]; batch += space[0], place.advance()) {
    StridedCopy copy(0, batch * target[0]);
    copy.loop(space[0], source[0], target[0]);
    for (int i = 0; i < block.rank(); ++i) {
      // Block number j has this place at j * side - shift.
      const int64_t side = block[i];
      const int64_t shift = margins[2 * i] - place[i];
      const int64_t first = ceil_div(shift, side);
      copy.from_offset += (first * side - shift) * source[i + 1];
      copy.to_offset += first * target[i + 1];
      copy.loop(ceil_div(space[i + 1] + shift, side) - first, side * source[i + 1], target[i + 1]);
    }
    visit(copy.loop(source[block.rank()], 1, 1));
  }
}

void run_space_to_batch(KernelCall& k) {
  Tensor& batches = k.output();
  if (batches.size() != k[0].size()) fill_with_zeros(batches);
  for_each_place(k, k[0].shape(), batches.shape(), [&](const StridedCopy& copy) { copy.run(k[0], batches); });
}

void run_batch_to_space(KernelCall& k) {
  Tensor& space = k.output();
  for_each_place(k, space.shape(), k[0].shape(),
                 [&](const StridedCopy& copy) { copy.inverse().run(k[0], space); });
}

int64_t block_side(const Attrs& attrs) {
  const int64_t side = attrs.integer("block");
  require(side > 0, "a block cannot have a side of {}", side);
  return side;
}

void infer_space_to_depth(Infer& in) {
  const Shape x = in.shape(0, 4);
  const int64_t side = block_side(in.attrs);
  in.result(in.dtype(0), {x[0], divide_dim(x[1], side, "the height"), divide_dim(x[2], side, "the width"),
                          multiply_dims(x[3], multiply_dims(side, side))});
}

void infer_depth_to_space(Infer& in) {
  const Shape x = in.shape(0, 4);
  const int64_t side = block_side(in.attrs);
  in.result(in.dtype(0), {x[0], multiply_dims(x[1], side), multiply_dims(x[2], side),
                          divide_dim(x[3], multiply_dims(side, side), "the number of channels")});
}

// Both ops swap the middle axes of [rows of blocks, a, b, one row of a block].
void swap_middle_axes(KernelCall& k, int64_t a, int64_t b, int64_t run) {
  const int64_t plane = a * b * run;
  const int64_t planes = k[0].size() == 0 ? 0 : k[0].size() / plane;
  emit_copy(
      k, 0,
      StridedCopy().loop(planes, plane, plane).loop(b, run, a * run).loop(a, b * run, run).loop(run, 1, 1));
}

void run_space_to_depth(KernelCall& k) {
  const int64_t side = block_side(k.attrs);
  swap_middle_axes(k, side, k[0].dim(2) / side, side * k[0].dim(3));
}

void run_depth_to_space(KernelCall& k) {
  const int64_t side = block_side(k.attrs);
  swap_middle_axes(k, k[0].dim(2), side, k[0].dim(3) / side);
}

}  // namespace

const OpDef op::space_to_batch{"SpaceToBatch", {3}, infer_space_to_batch, run_space_to_batch};
const OpDef op::batch_to_space{"BatchToSpace", {3}, infer_batch_to_space, run_batch_to_space};
const OpDef op::space_to_depth{"SpaceToDepth", {1}, infer_space_to_depth, run_space_to_depth};
const OpDef op::depth_to_space{"DepthToSpace", {1}, infer_depth_to_space, run_depth_to_space};

Val space_to_batch(Val x, Val block, Val paddings) { return build(op::space_to_batch, {x, block, paddings}); }
Val batch_to_space(Val x, Val block, Val crops) { return build(op::batch_to_space, {x, block, crops}); }
Val space_to_depth(Val x, int64_t block) { return build(op::space_to_depth, {x}, {{"block", block}}); }
Val depth_to_space(Val x, int64_t block) { return build(op::depth_to_space, {x}, {{"block", block}}); }

}  // namespace thaw::core
