// Ops that reshape, move and pick elements.
#include <numeric>

#include "formats/export/ops.h"
#include "formats/onnx/writer/translation.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/scatter.h"
#include "ops/shape.h"

namespace thaw::core::onnx {
namespace {

Ref shape_of(const Step& s, const Ref& x) { return s.emit("Shape", {x}, {}, DType::int64); }
Ref indices(const Step& s, size_t i) { return is_index(s[i].dtype) ? s[i] : s.out.cast(s[i], DType::int64); }

Ref translate_shape_of(const Step& s) { return s.out.cast(shape_of(s, s[0]), s.result().dtype); }
Ref translate_ensure_shape(const Step& s) { return s[0]; }

// To ONNX a size of 0 means the size that the operand has there, unless it is told otherwise.
Ref translate_reshape(const Step& s) {
  const Ref shape = s.vector(1);
  const bool has_zero = shape.constant && std::ranges::count(shape.constant.elements<int64_t>(), 0) > 0;
  if (has_zero && std::ranges::count(shape.constant.elements<int64_t>(), -1) > 0) {
    refuse("its shape has both 0 and -1; give --shape");
  }
  if (has_zero) s.out.require_opset(14, "an empty shape");
  if (!shape.constant && s.out.opset() < 14) {
    s.out.cautions.add("reshaping an empty tensor may fail or give another shape; --opset 14 has that right",
                       s.out.stem);
  }
  const bool may_have_zero = has_zero || (!shape.constant && s.out.opset() >= 14);
  return s.emit("Reshape", {s[0], shape}, may_have_zero ? Attrs{{"allowzero", 1}} : Attrs{});
}

Ref translate_expand_dims(const Step& s) { return unsqueeze(s.out, s[0], s.vector(1)); }

Ref translate_squeeze(const Step& s) {
  const Ints& axes = s.attrs.ints("axes");
  return axes.empty() ? s.emit("Squeeze", {s[0]})
                      : s.out.emit_listing("Squeeze", s[0], ints(axes), "axes", 13)[0];
}

Ref translate_transpose(const Step& s) {
  Ints order = s.vector(1).constant.to_ints();
  for (int64_t& axis : order) axis = Shape::of_rank(std::ssize(order)).normalize_axis(axis);
  return order.size() < 2 ? s[0] : s.emit("Transpose", {s[0]}, {{"perm", order}});
}

Ref translate_broadcast_to(const Step& s) { return s.emit("Expand", {s[0], s.vector(1)}); }
Ref translate_tile(const Step& s) {
  return s.shape(0).rank() == 0 ? s[0] : s.emit("Tile", {s[0], s.vector(1)});
}
Ref translate_concat(const Step& s) {
  return s.emit("Concat", s.operands, {{"axis", s.attrs.integer("axis")}});
}

Ref translate_stack(const Step& s) {
  const int64_t axis = s.attrs.integer("axis");
  Refs parts;
  for (const Ref& part : s.operands) parts.push_back(unsqueeze(s.out, part, ints({axis})));
  return parts.size() == 1 ? parts[0] : s.emit("Concat", parts, {{"axis", axis}});
}

Ref split_sizes(const Step& s, int64_t axis) {
  Ints known;
  for (const auto& output : s.node.outputs()) known.push_back(output->type.shape[axis]);
  if (std::ranges::count(known, kUnknown) == 0) return ints(known);
  const Ref whole = s.emit("Gather", {shape_of(s, s[0]), ints({axis})});
  if (s.operands.size() == 1) return s.emit("Div", {whole, ints(Ints(known.size(), std::ssize(known)))});
  // The sum counts the size that is -1.
  const Ref given = s.vector(1), sum = s.out.emit_listing("ReduceSum", given, ints({0}), "axes", 13)[0];
  const Ref rest = s.emit("Sub", {s.emit("Add", {whole, given}), sum});
  return s.emit("Where", {s.emit("Less", {given, ints({0})}, {}, DType::boolean), rest, given});
}

Refs translate_split(const Step& s) {
  const int64_t axis = s.attrs.integer("axis");
  const size_t count = s.node.outputs().size();
  if (count == 1) return {s[0]};
  if (s.operands.size() == 1 && s.out.opset() < 13) {
    return s.out.emit_all("Split", {s[0]}, {{"axis", axis}}, std::vector<std::optional<DType>>(count));
  }
  return s.out.emit_listing("Split", s[0], split_sizes(s, axis), "split", 13, {{"axis", axis}}, count);
}

Ref translate_cut(const Step& s) {
  return s.emit("Slice",
                {s[0], s.vector(1), s.vector(2), ints(s.attrs.ints("axes")), ints(s.attrs.ints("steps"))});
}

// ONNX Runtime merges zero padding into the pooling after it, where padding takes no part. It leaves -0
// alone.
Ref padding_value(const Step& s) {
  const bool is_pooled = std::ranges::any_of(
      s.node.output()->users(), [](const Node* user) { return user->is(exporting::planar_pool); });
  const Ref value = s.scalar(2);
  return is_pooled && value.constant && value.constant.to_number() == 0 ? number(-0.0, value.dtype) : value;
}

// ONNX has all the margins before, and then all those after.
Ref translate_pad(const Step& s) {
  if (s.shape(0).rank() == 0) return s[0];
  Ref margins = s.out.cast(s[1], DType::int64);
  if (margins.constant) {
    const Tensor sides = evaluate(op::transpose, {}, {margins.constant, Tensor::of_ints(Ints{1, 0})})[0];
    margins = sides.reshaped({sides.size()});
  } else {
    margins = s.emit("Reshape", {s.emit("Transpose", {margins}, {{"perm", Ints{1, 0}}}), ints({-1})});
  }
  return s.emit("Pad", {s[0], margins, padding_value(s)}, {{"mode", s.attrs.text("mode")}});
}

// Of a slice of strings ONNX Runtime copies only the first, so those are gathered one by one.
Ref translate_gather(const Step& s) {
  const Attrs attrs{{"axis", s.attrs.integer("axis")}};
  if (s[0].dtype != DType::string || s.shape(0).rank() == 1)
    return s.emit("Gather", {s[0], indices(s, 1)}, attrs);
  const Ref count = s.emit("Size", {s[0]}, {}, DType::int64);
  const Ref all = s.emit("Range", {number(0, DType::int64), count, number(1, DType::int64)});
  const Ref places = s.emit("Gather", {s.emit("Reshape", {all, shape_of(s, s[0])}), indices(s, 1)}, attrs);
  return s.emit("Gather", {s.emit("Reshape", {s[0], ints({-1})}), places});
}

Ref translate_gather_nd(const Step& s) { return s.emit("GatherND", {s[0], s.out.cast(s[1], DType::int64)}); }

// ONNX Runtime shares the rows of a ScatterND among threads, so those with equal indices would race.
Ref translate_scatter(const Step& s) {
  const std::string& function = s.attrs.text("function");
  Ref rows = s.out.cast(s[1], DType::int64);
  if (function == "replace" && s.shape(1)[0] == 1) return s.emit("ScatterND", {s[0], rows, s[2]});
  Attrs attrs{{"axis", 0}};
  if (function != "replace") {
    if (!is_number(s[0].dtype)) refuse("ONNX cannot combine {} elements", s[0].dtype);
    s.out.require_opset(function == "add" || function == "mul" ? 16 : 18, "combining updates");
    attrs.set("reduction", function);
  }
  Ints column(s.shape(0).rank(), 1);
  column[0] = -1;
  rows = s.emit("Reshape", {rows, ints(column)});
  if (column.size() > 1) rows = s.emit("Expand", {rows, shape_of(s, s[2])});
  return s.emit("ScatterElements", {s[0], rows, s[2]}, attrs);
}

Ref translate_nonzero(const Step& s) {
  return s.emit("Transpose", {s.emit("NonZero", {s[0]}, {}, DType::int64)}, {{"perm", Ints{1, 0}}});
}

Ref translate_noise(const Step& s) {
  const DType dtype = s.result().dtype == DType::float64 ? DType::float64 : DType::float32;
  const bool is_uniform = s.attrs.text("distribution") == "uniform";
  // Rounding would reach 1.
  if (is_uniform && dtype != s.result().dtype) refuse("ONNX Runtime draws no {} numbers", s.result().dtype);
  const Ref like = s.emit("Expand", {number(0, dtype), s.vector(0)});
  return s.out.cast(s.emit(is_uniform ? "RandomUniformLike" : "RandomNormalLike", {like}), s.result().dtype);
}

Ref translate_find_strings(const Step& s) {
  const auto& keys = s.attrs.get<Strings>("keys");
  if (keys.empty()) return s.emit("Expand", {number(-1, DType::int64), shape_of(s, s[0])});
  Ints places(keys.size());
  std::iota(places.begin(), places.end(), 0);
  NodeProto& node = s.out.add_node(
      "LabelEncoder", {s[0]}, {{"keys_strings", keys}, {"values_int64s", places}, {"default_int64", -1}}, 1);
  node.set_domain("ai.onnx.ml");
  s.out.uses_ml_ops = true;
  return {node.output(0), DType::int64};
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
    {&exporting::noise, one<translate_noise>},
    {&exporting::find_strings, one<translate_find_strings>},
};

}  // namespace

Ref Step::vector(size_t i, DType dtype) const {
  const Tensor* known = node.input(i)->type.known_value();
  if (known) return out.cast(known->reshaped({known->size()}), dtype);
  const Ref x = out.cast(operands[i], dtype);
  return shape(i).rank() == 1 ? x : emit("Reshape", {x, ints({-1})});
}

Ref Step::scalar(size_t i) const {
  if (const Tensor* known = node.input(i)->type.known_value()) return known->reshaped({});
  return shape(i).rank() == 0 ? operands[i] : emit("Reshape", {operands[i], ints({})});
}

Ref unsqueeze(Emitter& out, const Ref& x, const Ref& axes) {
  if (x.constant && axes.constant) return evaluate(op::expand_dims, {}, {x.constant, axes.constant})[0];
  return out.emit_listing("Unsqueeze", x, axes, "axes", 13)[0];
}

std::span<const Translation> array_translations() { return kTranslations; }

}  // namespace thaw::core::onnx
