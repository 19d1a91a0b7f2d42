// Ops that make tensors, or rearrange them without indices.
#include <bit>

#include "formats/openvino/reader/operation.h"
#include "lower/channels_first.h"
#include "ops/blocks.h"
#include "ops/positions.h"
#include "ops/scatter.h"
#include "ops/sequence.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

constexpr int64_t kMostSliceEntries = 62;

// An axis that is known not to be 1 stays.
Val squeezed(N n) {
  if (!n.optional(1) || n[1].shape().size() == 0) return squeeze(n[0], {});
  Ints axes;
  for (const int64_t axis : n.fixed(1, "axes")) {
    const int64_t length = n[0].shape()[axis];
    if (length == kUnknown && n.flag("allow_axis_skip"))
      refuse("its rank would depend on the input; give --shape");
    if (compatible(length, 1) && std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  }
  return axes.empty() ? n[0] : squeeze(n[0], axes);
}

// An axis that is named twice is added once.
Val unsqueezed(N n) {
  const Val axes = n.vector(1);
  if (!axes.known_value()) return insert_axes(n[0], axes);
  const Ints named = axes.known_value()->to_ints();
  const std::set<int64_t> distinct(named.begin(), named.end());
  return insert_axes(n[0], n.indices({distinct.begin(), distinct.end()}));
}

Val permute(N n) {
  if (n[1].shape().size() != 0) return transpose(n[0], n.vector(1));
  return transpose(n[0], reverse(range(rank_of(n[0])), Ints{0}));
}

Val broadcast(N n) {
  const std::string mode = n.choice("mode", "numpy bidirectional explicit none");
  if (mode == "numpy") return broadcast_to(n[0], n.vector(1));
  if (mode == "bidirectional") return broadcast_to(n[0], broadcast_shapes(dims_of(n[0]), n.vector(1)));
  const Val shape = scatter_rows(Combine::replace, full_like(n.vector(1), 1), n.vector(2), dims_of(n[0]));
  return broadcast_to(reshape(n[0], shape), n.vector(1));
}

// The shorter of the shape and the repeats gets ones in front.
Val repeated(N n) {
  const Val repeats = maximum(n.vector(1), 0);
  const int64_t count = repeats.shape()[0], rank = known_rank(n[0]);
  if (count == kUnknown) refuse("the number of repeats must be known before the run");
  require(count <= kMaxRank, "a tensor cannot have {} axes", count);
  if (count > rank) return tile(insert_axes(n[0], n.indices(axes_between(0, count - rank))), repeats);
  return tile(n[0], count == rank ? repeats : concat({n.indices(Ints(rank - count, 1)), repeats}, 0));
}

int64_t fixed_axis(N n) { return positive_axis(n[0], Tensor::of_ints(n.fixed(1, "axis")).to_int()); }

int64_t bit_mask(N n, const char* attribute) {
  const Ints flags = n.ints(attribute);
  require(std::ssize(flags) <= kMostSliceEntries, "its {} is too long", attribute);
  int64_t mask = 0;
  for (size_t i = 0; i < flags.size(); ++i) mask |= int64_t{flags[i] != 0} << i;
  return mask;
}

// Unlike TensorFlow's, a backward slice starts no earlier than at the first element, and the mask of the
// begins holds for a single index too.
Val strided(N n) {
  const SliceMasks masks{bit_mask(n, "begin_mask"), bit_mask(n, "end_mask"), bit_mask(n, "ellipsis_mask"),
                         bit_mask(n, "new_axis_mask"), bit_mask(n, "shrink_axis_mask")};
  const Val steps = n.optional(3) ? n.vector(3) : full_like(n.vector(1), 1);
  const bool goes_forward =
      !n.optional(3) || (steps.known_value() && std::ranges::all_of(steps.known_value()->to_ints(),
                                                                    [](int64_t step) { return step > 0; }));
  if (goes_forward && (masks.begin & masks.shrink_axis) == 0)
    return strided_slice(n[0], n.vector(1), n.vector(2), steps, masks);
  const int64_t count = steps.shape()[0];
  if (count == kUnknown) refuse("the number of its steps must be known before the run");
  require(count <= kMostSliceEntries, "it cannot have {} steps", count);
  Vals begins, strides;
  for (int64_t i = 0, axis = 0; i < count; ++i) {
    const auto has = [&](int64_t mask) { return ((mask >> i) & 1) != 0; };
    Val begin = index_axis(n.vector(1), 0, i), step = index_axis(steps, 0, i);
    if (has(masks.ellipsis)) {
      const uint64_t later = (uint64_t{1} << count) - (uint64_t{2} << i);
      axis = -std::popcount(later & ~static_cast<uint64_t>(masks.new_axis));
    } else if (!has(masks.new_axis)) {
      if (has(masks.begin)) begin = select(less(step, 0), n.index(-1), 0);
      if (has(masks.shrink_axis)) {
        step = n.index(1);
      } else {
        begin = maximum(begin, -length_of(n[0], axis));
      }
      ++axis;
    }
    begins.push_back(begin);
    strides.push_back(step);
  }
  return strided_slice(n[0], stack(begins), n.vector(2), stack(strides), masks);
}

// A margin may repeat what the other side crops.
Val padded(N n) {
  const std::string mode = n.choice("pad_mode", "constant edge reflect symmetric");
  const Val before = n.vector(1), after = n.vector(2);
  if (mode == "constant") return pad_or_crop(n[0], before, after, n.optional(3) ? as_scalar(n[3]) : Val{});
  const Val wide = pad_or_crop(n[0], maximum(before, 0), maximum(after, 0), {}, mode);
  return pad_or_crop(wide, minimum(before, 0), minimum(after, 0));
}

Val reversed(N n) {
  return reverse(n[0], n.choice("mode", "index mask") == "index" ? n.vector(1) : squeeze(nonzero(n[1]), {1}));
}

// It is empty where the IR's would fail, with the limit behind the start.
Val counted(N n) {
  const DType dtype = n.dtype("output_type", n[0].dtype());
  const DType wide = is_float(dtype) ? dtype : DType::int64;
  const Val start = n.scalar(0, 0, wide), limit = n.scalar(1, 0, wide), step = n.scalar(2, 1, wide);
  return cast(range(start, select(greater(step, 0), maximum(limit, start), minimum(limit, start)), step),
              dtype);
}

Val identity_matrix(N n) {
  const Val rows = expand_dims(range(n.scalar(0, 0, DType::int64)), 1),
            columns = range(n.scalar(1, 0, DType::int64));
  const Val matrix =
      cast(equal(rows + n.scalar(2, 0, DType::int64), columns), n.dtype("output_type", DType::float32));
  return n.optional(3) ? broadcast_to(matrix, concat({n.vector(3), dims_of(matrix)}, 0)) : matrix;
}

Val move_blocks(N n, Val (*move)(Val, int64_t, bool)) {
  if (known_rank(n[0]) != 4) refuse("only images of two spatial axes are supported");
  return move(n[0], n.integer("block_size", 1),
              n.choice("mode", "blocks_first depth_first") == "blocks_first");
}

// Its lists have an entry for the batch too.
Val move_batch(N n, Val (*move)(Val, Val, Val)) {
  const auto spatial = [&](size_t i) { return slice_axis(n.vector(i), 0, 1); };
  return move(n[0], spatial(1), stack({spatial(2), spatial(3)}, 1));
}

Val shuffle_channels(N n) {
  const Val x = n[0];
  const int axis = positive_axis(x, n.integer("axis", 1));
  const Val groups = reshape(x, stack({length_between(x, 0, axis), n.index(n.integer("group", 1)),
                                       n.index(-1), length_between(x, axis + 1, kToEnd)}));
  return reshape(transpose(groups, Ints{0, 2, 1, 3}), dims_of(x));
}

constexpr OpRule kRules[] = {
    {"Identity", [](N n) { return n[0]; }},
    {"ShapeOf", [](N n) { return shape_of(n[0], n.dtype("output_type", DType::int64)); }},
    {"Reshape",
     [](N n) {
       return n.flag("special_zero") ? reshape_keeping_zeros(n[0], n.vector(1)) : reshape(n[0], n.vector(1));
     }},
    {"Squeeze", [](N n) { return squeezed(n); }},
    {"Unsqueeze", [](N n) { return unsqueezed(n); }},
    {"Transpose", [](N n) { return permute(n); }},
    {"Broadcast", [](N n) { return broadcast(n); }},
    {"Tile", [](N n) { return repeated(n); }},
    {"Concat", [](N n) { return n.inputs.size() <= 1 ? n[0] : concat(n.inputs, n.integer("axis")); }},
    {"Split", [](N n) { return split(n[0], fixed_axis(n), n.integer("num_splits")); }},
    {"VariadicSplit",
     [](N n) { return split(n[0], fixed_axis(n), std::ssize(n.layer.outputs), n.vector(2)); }},
    {"StridedSlice", [](N n) { return strided(n); }},
    {"Slice", [](N n) { return slice_axes(n[0], n[1], n[2], n.optional(4), n[3]); }},
    {"Pad", [](N n) { return padded(n); }},
    {"Reverse", [](N n) { return reversed(n); }},
    {"ReverseSequence",
     [](N n) {
       return reverse_sequences(n[0], cast(n[1], DType::int64),
                                positive_axis(n[0], n.integer("batch_axis", 0)),
                                positive_axis(n[0], n.integer("seq_axis", 1)));
     }},
    {"Roll", [](N n) { return roll(n[0], broadcast_to(n.vector(1), dims_of(n.vector(2))), n.vector(2)); }},
    {"Range", [](N n) { return counted(n); }},
    {"Eye", [](N n) { return identity_matrix(n); }},
    {"SpaceToDepth", [](N n) { return move_blocks(n, channels_first::space_to_depth); }},
    {"DepthToSpace", [](N n) { return move_blocks(n, channels_first::depth_to_space); }},
    {"SpaceToBatch", [](N n) { return move_batch(n, space_to_batch); }},
    {"BatchToSpace", [](N n) { return move_batch(n, batch_to_space); }},
    {"ShuffleChannels", [](N n) { return shuffle_channels(n); }},
};

}  // namespace

OpRules array_rules() { return kRules; }

}  // namespace thaw::core::openvino
