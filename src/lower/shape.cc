// Shapes, layouts, joining, slicing and padding.
#include "ops/shape.h"

#include "base/text.h"
#include "lower/families.h"
#include "ops/blocks.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/late_axis.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/sequence.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

DType out_type(const Call& c) { return c.dtype("out_type", DType::int32); }

Vals shapes_of(Call& c) {
  Vals shapes;
  for (const Val x : c.inputs) shapes.push_back(shape_of(x, out_type(c)));
  return shapes;
}

// Old graphs give the value as a vector of one.
Val fill(Call& c) { return broadcast_to(c[1].shape().rank() == 0 ? c[1] : reshape(c[1], Ints{}), c[0]); }

Vals concat_with_axis_last(Call& c) {
  const Val axis = c[c.count() - 1];
  return along_axis(op::concat, c.range(0, c.count() - 1), axis);
}

Vals split_along(Call& c, const Vals& operands, Val axis) {
  return along_axis(op::split, operands, axis, {{"count", c.attrs.integer("num_split")}});
}

Vals unpack(Call& c) { return unstack(c[0], c.integer("axis", 0), c.attrs.integer("num")); }

Val mirror_pad(Call& c) {
  const std::string& mode = c.attrs.text("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC") fail("{} is not a way to mirror", quote(mode));
  return pad(c[0], c[1], {}, mode == "REFLECT" ? "reflect" : "symmetric");
}

// The first version of Reverse has a flag for each axis.
Val reverse_flagged_axes(Call& c) {
  const Val flags = reshape(c[1], expand_dims(rank_of(c[0]), 0));
  return reverse(c[0], squeeze(nonzero(flags), {1}));
}

Val square_block(const Call& c) {
  return c.builder.ints(Ints(2, c.attrs.integer("block_size")), DType::int64);
}

Val move_depth(Call& c, Val (*move)(Val, int64_t)) {
  const std::string format = c.text("data_format", "NHWC");
  const int64_t block = c.attrs.integer("block_size");
  if (format == "NHWC") return move(c[0], block);
  if (format != "NCHW") refuse("the data format {} is not supported", quote(format));
  return to_channels_first(move(to_channels_last(c[0], 4), block), 4);
}

// For each letter of `letters`, where it is in `format`.
Ints positions_in(const std::string& format, const std::string& letters) {
  require(std::ranges::is_permutation(format, letters), "the formats {} and {} should have the same letters",
          quote(format), quote(letters));
  Ints positions;
  for (const char letter : letters) positions.push_back(static_cast<int64_t>(format.find(letter)));
  return positions;
}

std::string spatial_letters(std::string format) {
  std::erase_if(format, [](char letter) { return letter == 'N' || letter == 'C'; });
  return format;
}

// The input has an entry for each letter, or for the spatial ones alone.
Val permute_by_format(Call& c) {
  const std::string source = c.text("src_format", "NHWC");
  const std::string target = c.text("dst_format", "NCHW");
  const Val all = c.builder.ints(positions_in(source, target));
  const Val spatial = c.builder.ints(positions_in(spatial_letters(source), spatial_letters(target)));
  const Val length = expand_dims(dim(c[0], 0), 0);
  const Val first = select(equal(length, shape_of(all)), c.builder.ints({0}), shape_of(all));
  return gather(c[0], slice(concat({all, spatial}, 0), first, length));
}

Val map_axes_by_format(Call& c) {
  const Ints axes = positions_in(c.text("dst_format", "NCHW"), c.text("src_format", "NHWC"));
  return gather(c.builder.ints(axes, c[0].dtype()), floor_mod(c[0], std::ssize(axes)));
}

constexpr Lowering kLowerings[] = {
    {"Shape", [](Call& c) { return shape_of(c[0], out_type(c)); }},
    {"ShapeN", [](Call& c) { return shapes_of(c); }},
    {"Size", [](Call& c) { return size_of(c[0], out_type(c)); }},
    {"Rank", [](Call& c) { return rank_of(c[0]); }},
    {"BroadcastArgs", [](Call& c) { return broadcast_shapes(c[0], c[1]); }},
    {"EnsureShape", [](Call& c) { return ensure_shape(c[0], c.attrs.get<Shape>("shape")); }},
    {"DataFormatVecPermute", [](Call& c) { return permute_by_format(c); }},
    {"DataFormatDimMap", [](Call& c) { return map_axes_by_format(c); }},

    {"Reshape", [](Call& c) { return reshape(c[0], c[1]); }},
    {"ExpandDims", [](Call& c) { return expand_dims(c[0], c[1]); }},
    {"Squeeze", [](Call& c) { return squeeze(c[0], c.attrs.get_or("squeeze_dims", Ints{})); }},

    {"Transpose", [](Call& c) { return transpose(c[0], c[1]); }},
    {"ConjugateTranspose", [](Call& c) { return conj(transpose(c[0], c[1])); }},
    {"Reverse", [](Call& c) { return reverse_flagged_axes(c); }},
    {"ReverseV2", [](Call& c) { return reverse(c[0], c[1]); }},
    {"ReverseSequence",
     [](Call& c) {
       return reverse_sequences(c[0], c[1], c.integer("batch_dim", 0), c.attrs.integer("seq_dim"));
     }},
    {"Roll", [](Call& c) { return roll(c[0], c[1], c[2]); }},
    {"BroadcastTo", [](Call& c) { return broadcast_to(c[0], c[1]); }},
    {"Tile", [](Call& c) { return tile(c[0], c[1]); }},
    {"Fill", [](Call& c) { return fill(c); }},
    {"Empty", [](Call& c) { return zeros(c[0], c.attrs.dtype("dtype")); }},
    {"ZerosLike", [](Call& c) { return zeros_like(c[0]); }},
    {"OnesLike", [](Call& c) { return full_like(c[0], 1); }},

    {"Concat", [](Call& c) { return along_axis(op::concat, c.range(1, c.count()), c[0]); }},
    {"ConcatV2", [](Call& c) { return concat_with_axis_last(c); }},
    {"ParallelConcat", [](Call& c) { return concat(c.inputs, 0); }},
    {"Pack", [](Call& c) { return stack(c.inputs, c.integer("axis", 0)); }},
    {"Unpack", [](Call& c) { return unpack(c); }},
    {"Split", [](Call& c) { return split_along(c, {c[1]}, c[0]); }},
    {"SplitV", [](Call& c) { return split_along(c, {c[0], c[1]}, c[2]); }},

    {"Slice", [](Call& c) { return slice(c[0], c[1], c[2]); }},
    {"StridedSlice", [](Call& c) { return strided_slice(c[0], c[1], c[2], c[3], SliceMasks::of(c.attrs)); }},
    {"TensorStridedSliceUpdate",
     [](Call& c) { return update_slice(c[0], c[1], c[2], c[3], c[4], SliceMasks::of(c.attrs)); }},

    {"Pad", [](Call& c) { return pad(c[0], c[1]); }},
    {"PadV2", [](Call& c) { return pad(c[0], c[1], c[2]); }},
    {"MirrorPad", [](Call& c) { return mirror_pad(c); }},

    {"SpaceToBatch", [](Call& c) { return space_to_batch(c[0], square_block(c), c[1]); }},
    {"BatchToSpace", [](Call& c) { return batch_to_space(c[0], square_block(c), c[1]); }},
    {"SpaceToBatchND", [](Call& c) { return space_to_batch(c[0], c[1], c[2]); }},
    {"BatchToSpaceND", [](Call& c) { return batch_to_space(c[0], c[1], c[2]); }},
    {"SpaceToDepth", [](Call& c) { return move_depth(c, space_to_depth); }},
    {"DepthToSpace", [](Call& c) { return move_depth(c, depth_to_space); }},
};

}  // namespace

Family shape_lowerings() { return kLowerings; }

}  // namespace thaw::core
