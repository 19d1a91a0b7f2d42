// Ops that reshape, move and pick elements.
#include <numeric>

#include "formats/export/ops.h"
#include "formats/openvino/writer/translation.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/scatter.h"
#include "ops/shape.h"

namespace thaw::core::openvino {
namespace {

Ref indices(const Step& s, size_t i) { return is_index(s[i].dtype) ? s[i] : s.cast(s[i], DType::int32); }

Ref fixed_vector(const Step& s, size_t i, std::string_view what) {
  Ref vector = s.vector(i);
  if (!vector.constant) refuse("OpenVINO needs a constant {}", what);
  return vector;
}

Ref translate_shape_of(const Step& s) { return s.cast(s.shape_of(s[0]), s.result().dtype); }

Ref translate_ensure_shape(const Step& s) {
  return s[0].shape == s.result().shape || s[0].constant ? s[0] : s.assure(s[0], s.result().shape);
}

// Beside a 0, OpenVINO has no meaning for -1. TensorFlow leaves out the zeros of both shapes.
Ref with_rest_spelled_out(const Step& s, const Ref& sizes) {
  if (!sizes.constant) return sizes;
  Ints known = sizes.constant.to_ints();
  if (std::erase(known, 0) == 0 || std::erase(known, -1) == 0) return sizes;
  const Ref factors = s.map("Maximum", {s.shape_of(s[0]), number(1)});
  const Ref all = s.emit("ReduceProd", {factors, ints({0})}, {{"keep_dims", false}}, {DType::int64, {}});
  const Ref rest = s.map("Divide", {all, Tensor::scalar(Shape(known).size())});
  return s.map("Select", {s.map("Less", {sizes, number(0)}, {}, DType::boolean), rest, sizes});
}

Ref translate_reshape(const Step& s) {
  if (s.result().shape.is_static()) return s.reshape(s[0], s.result().shape);
  return s.finish("Reshape", {s[0], with_rest_spelled_out(s, s.vector(1))}, {{"special_zero", false}});
}

bool is_surely_empty(const Ref& x) { return std::ranges::count(x.shape, 0) > 0; }

// OpenVINO may turn a Squeeze or Unsqueeze into a Reshape with -1 for the open size, which beside a 0 becomes
// 0. So this spells out the sizes, which are those of the operand at `axes`, and 1 at the axis after its
// last.
Ref with_sizes_at(const Step& s, const Ints& axes) {
  const Ref all =
      s.emit("Concat", {s.shape_of(s[0]), ints({1})}, {{"axis", 0}}, {DType::int64, {s[0].shape.rank() + 1}});
  const Ref sizes = s.emit({"Gather", 8}, {all, ints(axes), number(0)}, {{"batch_dims", 0}},
                           {DType::int64, {std::ssize(axes)}});
  return s.finish("Reshape", {s[0], sizes}, {{"special_zero", false}});
}

Ref translate_expand_dims(const Step& s) {
  const Ref axis = fixed_vector(s, 1, "axis");
  if (!is_surely_empty(s[0])) return s.finish("Unsqueeze", {s[0], axis});
  Ints axes(s[0].shape.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.insert(axes.begin() + s.result().shape.normalize_axis(axis.constant.to_int()), s[0].shape.rank());
  return with_sizes_at(s, axes);
}

Ref translate_squeeze(const Step& s) {
  Ints axes = s.attrs.ints("axes");
  if (s.result().shape.is_static()) return s.reshape(s[0], s.result().shape);
  for (int64_t& axis : axes) axis = s[0].shape.normalize_axis(axis);
  if (!is_surely_empty(s[0])) return s.finish("Squeeze", {s[0], ints(axes)});
  Ints kept;
  for (int64_t axis = 0; axis < s[0].shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) kept.push_back(axis);
  }
  return with_sizes_at(s, kept);
}

Ref translate_transpose(const Step& s) {
  Ints order = s.vector(1).constant.to_ints();
  for (int64_t& axis : order) axis = s[0].shape.normalize_axis(axis);
  return order.size() < 2 ? s[0] : s.finish("Transpose", {s[0], ints(order)});
}

// OpenVINO moves arithmetic from after a Broadcast to before it, and then makes 1 of a size that turns out 0.
// So a shape that is open is reached by a Tile.
Ref translate_broadcast_to(const Step& s) {
  const Shape& wanted = s.result().shape;
  if (wanted.rank() == 0) return s[0];
  if (wanted.is_static()) {
    return s.finish({"Broadcast", 3}, {s[0], Tensor::of_ints(wanted.dims())}, {{"mode", word("numpy")}});
  }
  Ints added(wanted.rank() - s[0].shape.rank());
  std::iota(added.begin(), added.end(), 0);
  const Shape shape = Shape(Ints(added.size(), 1)) + s[0].shape;
  const Ref x = added.empty() || shape.is_static()
                    ? s.reshape(s[0], shape)
                    : s.emit("Unsqueeze", {s[0], ints(added)}, {}, {s[0].dtype, shape});
  if (shape.size() == 1) return s.assure(s.finish("Tile", {x, s.vector(1)}), wanted);
  const Ref is_repeated = s.map("Equal", {s.shape_of(x), number(1)}, {}, DType::boolean);
  return s.assure(s.finish("Tile", {x, s.map("Select", {is_repeated, s.vector(1), number(1)})}), wanted);
}

// Where sizes are open, OpenVINO may tile 4 or 5 dimensions channels-last, and then mixes up the elements.
Ref translate_tile(const Step& s) {
  constexpr int kPlainRank = 6;
  const int rank = s[0].shape.rank();
  if (rank == 0) return s[0];
  const Ref repeats = s.reshape(s.vector(1), {rank});
  if (rank < 4 || rank >= kPlainRank || s[0].shape.is_static() || !repeats.constant ||
      is_surely_empty(s[0])) {
    return s.finish("Tile", {s[0], repeats});
  }
  Ints counts = repeats.constant.to_ints();
  const Shape ones(Ints(kPlainRank - rank, 1));
  counts.insert(counts.begin(), ones.begin(), ones.end());
  const Ref added = ints(rank == 4 ? Ints{0, 1} : Ints{0});
  const Ref deep = s.emit("Unsqueeze", {s[0], added}, {}, {s[0].dtype, ones + s[0].shape});
  return s.finish("Squeeze",
                  {s.emit("Tile", {deep, ints(counts)}, {}, {deep.dtype, ones + s.result().shape}), added});
}

Ref joined(const Step& s, const Refs& parts) {
  const int64_t axis = s.result().shape.normalize_axis(s.attrs.integer("axis"));
  return parts.size() == 1 ? parts[0] : s.finish("Concat", parts, {{"axis", axis}});
}

Ref translate_concat(const Step& s) { return joined(s, s.operands); }

Ref translate_stack(const Step& s) {
  const int axis = s.result().shape.normalize_axis(s.attrs.integer("axis"));
  Refs parts;
  for (const Ref& part : s.operands) {
    const Shape shape = part.shape.slice(0, axis) + Shape{1} + part.shape.slice(axis);
    parts.push_back(part.constant ? s.reshape(part, shape)
                                  : s.emit("Unsqueeze", {part, ints({axis})}, {}, {part.dtype, shape}));
  }
  return joined(s, parts);
}

Refs translate_split(const Step& s) {
  std::vector<Type> parts;
  for (const auto& output : s.node.outputs()) parts.push_back(output->type);
  if (parts.size() == 1) return {s[0]};
  const Ref axis = number(s[0].shape.normalize_axis(s.attrs.integer("axis")));
  if (s.operands.size() > 1) return s.out.add("VariadicSplit", {s[0], axis, s.vector(1)}, {}, parts);
  return s.out.add("Split", {s[0], axis}, {{"num_splits", std::ssize(parts)}}, parts);
}

Ref translate_cut(const Step& s) {
  Ints axes = s.attrs.ints("axes");
  for (int64_t& axis : axes) axis = s[0].shape.normalize_axis(axis);
  return s.finish({"Slice", 8}, {s[0], s.vector(1), s.vector(2), ints(s.attrs.ints("steps")), ints(axes)});
}

Ref translate_pad(const Step& s) {
  const int rank = s[0].shape.rank();
  if (rank == 0) return s[0];
  const Tensor* known = s.node.input(1)->type.known_value();
  Refs operands{s[0]};
  for (const int side : {0, 1}) {
    const Ref margins =
        known
            ? Ref(evaluate(op::gather, {{"axis", 1}, {"batch_dims", 0}}, {*known, number(side).constant})[0])
            : s.emit({"Gather", 8}, {s[1], number(side), number(1)}, {{"batch_dims", 0}},
                     {s[1].dtype, {rank}});
    operands.push_back(s.cast(margins, DType::int64));
  }
  if (s.attrs.text("mode") == "constant") operands.push_back(s.scalar(2));
  return s.finish("Pad", operands, {{"pad_mode", s.attrs.text("mode")}});
}

Ref translate_gather(const Step& s) {
  const Ref axis = number(s[0].shape.normalize_axis(s.attrs.integer("axis")));
  return s.finish({"Gather", 8}, {s[0], indices(s, 1), axis}, {{"batch_dims", 0}});
}

Ref translate_gather_nd(const Step& s) {
  if (s[1].shape[-1] == kUnknown) refuse("OpenVINO must know how many coordinates an index has");
  return s.finish({"GatherND", 8}, {s[0], indices(s, 1)}, {{"batch_dims", 0}});
}

// OpenVINO shares the rows of a ScatterNDUpdate among threads, so those with equal indices would race.
Ref translate_scatter(const Step& s) {
  static const std::map<std::string, const char*> kReductions{
      {"replace", "none"}, {"add", "sum"}, {"mul", "prod"}, {"min", "min"}, {"max", "max"}};
  const std::string& function = s.attrs.text("function");
  if (s[2].shape.size() == 0) return s[0];
  Ref rows = indices(s, 1);
  if (function == "replace" && rows.shape[0] == 1)
    return s.finish({"ScatterNDUpdate", 4}, {s[0], rows, s[2]});
  Shape column(Ints(s[0].shape.rank(), 1));
  column.set(0, rows.shape[0]);
  rows = s.reshape(rows, column);
  if (column.rank() > 1) {
    rows = s.emit({"Broadcast", 3}, {rows, s.shape_of(s[2])}, {{"mode", word("numpy")}},
                  {rows.dtype, s[2].shape});
  }
  return s.finish({"ScatterElementsUpdate", 12}, {s[0], rows, s[2], number(0)},
                  {{"reduction", word(kReductions.at(function))}, {"use_init_val", true}});
}

Ref translate_nonzero(const Step& s) {
  const Ref columns = s.emit({"NonZero", 3}, {s[0]}, {{"output_type", DType::int64}},
                             {DType::int64, {s[0].shape.rank(), kUnknown}});
  return s.finish("Transpose", {columns, ints({1, 0})});
}

constexpr Translation kTranslations[] = {
    {&op::shape_of, one<translate_shape_of>},
    {&op::ensure_shape, one<translate_ensure_shape>},
    {&op::reshape, one<translate_reshape>},
    {&op::expand_dims, one<translate_expand_dims>},
    {&op::squeeze, one<translate_squeeze>},
    {&op::transpose, one<translate_transpose>},
    {&op::broadcast_to, one<translate_broadcast_to>},
    {&op::tile, one<translate_tile>},
    {&op::concat, one<translate_concat>},
    {&op::stack, one<translate_stack>},
    {&op::split, translate_split},
    {&exporting::cut_op, one<translate_cut>},
    {&op::pad, one<translate_pad>},
    {&op::gather, one<translate_gather>},
    {&op::gather_nd, one<translate_gather_nd>},
    {&op::scatter, one<translate_scatter>},
    {&op::nonzero, one<translate_nonzero>},
};

}  // namespace

std::span<const Translation> array_translations() { return kTranslations; }

}  // namespace thaw::core::openvino
