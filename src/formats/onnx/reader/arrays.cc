// Ops that make tensors, or rearrange them without indices.
#include <bit>

#include "formats/onnx/reader/operation.h"
#include "ops/random.h"
#include "ops/scatter.h"
#include "ops/sequence.h"

namespace thaw::core::onnx {
namespace {

Tensor constant_value(const Attrs& attrs) {
  require(attrs.entries().size() == 1, "it should have one value, and has {}", attrs.entries().size());
  const std::string& kind = attrs.entries()[0].first;
  if (kind == "value_int") return Tensor::scalar(attrs.integer(kind));
  if (kind == "value_ints") return Tensor::of_ints(attrs.ints(kind));
  if (kind == "value_float") return Tensor::of_number(attrs.real(kind), DType::float32);
  if (kind == "value_string") return Tensor::scalar(attrs.text(kind));
  if (kind == "value_strings")
    return Tensor::of({std::ssize(attrs.get<Strings>(kind))}, attrs.get<Strings>(kind));
  if (kind != "value_floats") return attrs.get<Tensor>(kind);
  const auto& numbers = attrs.get<std::vector<double>>(kind);
  return Tensor::of({std::ssize(numbers)}, std::vector<float>(numbers.begin(), numbers.end()));
}

Val constant_of_shape(const Operation& n) {
  return broadcast_to(n.builder.constant(n.attrs.get_or("value", Tensor::scalar(0.0F)).reshaped({})), n[0]);
}

Val identity_matrix(const Operation& n) {
  const Val x = ensure_shape(n[0], Shape::of_rank(2));
  return cast(equal(positions_along(x, 0) + n.integer("k", 0), positions_along(x, 1)),
              n.dtype("dtype", x.dtype()));
}

// It is empty where the IR's would fail, with the limit behind the start.
Val range_of(const Operation& n) {
  const Val start = as_scalar(n[0]);
  const Val limit = as_scalar(n[1]);
  const Val step = as_scalar(n[2]);
  return range(start, select(greater(step, 0), maximum(limit, start), minimum(limit, start)), step);
}

Val shape_part(const Operation& n) {
  const Val dims = dims_of(n[0]);
  const bool is_whole = n.integer("start", 0) == 0 && !n.attrs.has("end");
  return is_whole ? dims : slice_axis(dims, 0, n.integer("start", 0), n.integer("end", kToEnd));
}

Val flatten(const Operation& n) {
  const Val x = n[0];
  const int64_t axis = n.integer("axis", 1);
  require(!x.shape().has_rank() || (axis >= -x.shape().rank() && axis <= x.shape().rank()),
          "the shape {} has no axis {}", x.shape(), axis);
  const Val columns = length_between(x, axis, kToEnd);
  if (columns.known_value() && columns.known_value()->to_int() > 0)
    return reshape(x, Ints{-1, columns.known_value()->to_int()});
  return reshape(x, stack({length_between(x, 0, axis), columns}));
}

Val squeeze_axes(const Operation& n) {
  const Val axes = n.input_or_attribute(1, "axes");
  return axes ? remove_axes(n[0], axes) : squeeze(n[0], {});
}

Val permute(const Operation& n) {
  if (n.attrs.has("perm")) return transpose(n[0], n.ints("perm"));
  return transpose(n[0], reverse(range(rank_of(n[0])), Ints{0}));
}

Vals split_parts(const Operation& n) {
  const int64_t axis = n.integer("axis", 0);
  const int64_t count = std::ssize(n.wanted);
  const Val sizes = n.input_or_attribute(1, "split");
  if (sizes && sizes.shape().size() != 0) return split(n[0], axis, count, sizes);
  require(count > 0 && n.integer("num_outputs", count) == count,
          "num_outputs is not the number of its outputs");
  const int64_t known_length = n[0].shape()[axis];
  if (n.opset < 18 || (known_length != kUnknown && known_length % count == 0))
    return split(n[0], axis, count);
  const Val length = length_of(n[0], axis);
  const Val part = (length + (count - 1)) / count;
  return split(n[0], axis, count, clamp(length - part * n.indices(axes_between(0, count)), 0, part));
}

Val slice_part(const Operation& n) {
  if (n.opset >= 10) return slice_axes(n[0], n[1], n[2], n.optional(3), n.optional(4));
  return slice_axes(n[0], n.indices(n.attrs.ints("starts")), n.indices(n.attrs.ints("ends")),
                    n.input_or_attribute(3, "axes"));
}

// `amounts` at `axes`, if that is set, of a vector that has a zero for each axis of `x`.
Val spread(Val amounts, Val axes, Val x) {
  if (!axes) return amounts;
  const Val none = zeros(expand_dims(rank_of(x), 0), DType::int64);
  return scatter_rows(Combine::replace, none, wrap_negative(axes, rank_of(x)), amounts);
}

Val add_padding(const Operation& n) {
  const Val x = n[0];
  const Vals sides = split(n.opset < 11 ? n.indices(n.attrs.ints("pads")) : n[1], 0, 2);
  Val value = n.opset < 11 ? n.builder.number(n.real("value", 0), x.dtype()) : n.optional(2);
  if (value) value = value.shape().size() == 0 ? Val{} : as_scalar(value);
  return pad_or_crop(x, spread(sides[0], n.optional(3), x), spread(sides[1], n.optional(3), x), value,
                     n.text("mode", "constant"));
}

Val center_crop_pad(const Operation& n) {
  const Val x = n[0];
  const Val axes = n.input_or_attribute(2, "axes");
  const Val lengths = axes ? gather(dims_of(x), wrap_negative(axes, rank_of(x))) : dims_of(x);
  const Val growth = spread(cast(n[1], DType::int64) - lengths, axes, x);
  return pad_or_crop(x, growth / 2, growth - growth / 2);
}

Val triangle(const Operation& n) {
  const Val x = n[0];
  const Val offsets = range(length_of(x, -1)) - expand_dims(range(length_of(x, -2)), 1);
  const Val k = n.scalar(1, 0, DType::int64);
  const Val is_kept = n.flag("upper", true) ? greater_equal(offsets, k) : less_equal(offsets, k);
  return select(is_kept, x, n.builder.constant(Tensor::zeros(x.dtype(), {})));
}

// A seed makes the numbers repeatable. ONNX leaves open which they are.
Val generator(const Operation& n, Val count) {
  constexpr int64_t kBlocksPerSample = 256;
  const bool is_seeded = n.attrs.has("seed");
  const int64_t seed = !is_seeded          ? 0
                       : n.op == "Dropout" ? n.attrs.integer("seed")
                                           : std::bit_cast<int64_t>(n.attrs.real("seed"));
  return build(op::random_stream, {count * kBlocksPerSample},
               {{"stream", std::string(n.name)}, {"seed", seed}, {"seed2", int64_t{is_seeded}}});
}

Val draw(const Operation& n, std::string distribution, Val shape, DType dtype) {
  return build(op::random_floats, {generator(n, reduce(Reduction::prod, shape, Ints{0})), shape},
               {{"distribution", std::move(distribution)}, {"dtype", dtype}});
}

Val random_numbers(const Operation& n) {
  const bool is_like = n.op.ends_with("Like");
  const Val shape = is_like ? dims_of(n[0]) : n.indices(n.attrs.ints("shape"));
  const DType dtype = n.dtype("dtype", is_like ? n[0].dtype() : DType::float32);
  if (n.op.starts_with("RandomNormal"))
    return draw(n, "normal", shape, dtype) * n.real("scale", 1) + n.real("mean", 0);
  return draw(n, "uniform", shape, dtype) * (n.real("high", 1) - n.real("low", 0)) + n.real("low", 0);
}

Val bernoulli(const Operation& n) {
  return cast(less(draw(n, "uniform", dims_of(n[0]), n[0].dtype()), n[0]), n.dtype("dtype", n[0].dtype()));
}

Val multinomial(const Operation& n) {
  const int64_t count = n.integer("sample_size", 1);
  return build(op::random_classes,
               {generator(n, length_of(n[0], 0) * count), n[0],
                n.builder.number(static_cast<double>(count), DType::int32)},
               {{"dtype", n.dtype("dtype", DType::int32)}});
}

Vals dropout(const Operation& n) {
  const Val x = n[0];
  const Val is_training = n.scalar(2, 0, DType::boolean);
  if (is_training.known_value() && !is_training.known_value()->item<bool>())
    return {x, n.wants(1) ? cast(full_like(x, 1), n.opset < 10 ? x.dtype() : DType::boolean) : Val{}};
  const Val ratio = select(is_training, n.scalar(1, 0.5, DType::float32), 0);
  const Val is_kept = greater_equal(draw(n, "uniform", dims_of(x), DType::float32), ratio);
  return {select(is_kept, x / cast(1 - ratio, x.dtype()), 0), is_kept};
}

// The form that Thaw writes for a table with string keys. Of equal keys, the first counts.
Val encode_labels(const Operation& n) {
  if (!n.attrs.has("keys_strings") || !n.attrs.has("values_int64s"))
    refuse("only that from strings to integers is read");
  const auto& keys = n.attrs.get<Strings>("keys_strings");
  Ints values = n.ints("values_int64s");
  require(keys.size() == values.size(), "it has {} keys and {} values", keys.size(), values.size());
  values.push_back(n.integer("default_int64", -1));
  const Val matches = equal(expand_dims(n[0], -1), n.builder.constant(Tensor::of({std::ssize(keys)}, keys)));
  const Val none = n.index(std::ssize(keys));
  return gather(n.indices(values),
                minimum(reduce(Reduction::min, select(matches, range(none), none), Ints{-1}), none));
}

constexpr OpRule kRules[] = {
    {"ai.onnx.ml.LabelEncoder", [](Operation& n) { return encode_labels(n); }},
    {"Constant", [](Operation& n) { return n.builder.constant(constant_value(n.attrs)); }},
    {"ConstantOfShape", [](Operation& n) { return constant_of_shape(n); }},
    {"EyeLike", [](Operation& n) { return identity_matrix(n); }},
    {"Range", [](Operation& n) { return range_of(n); }, OpRule::widened},
    {"Identity", [](Operation& n) { return n[0]; }},
    {"Shape", [](Operation& n) { return shape_part(n); }},
    {"Size", [](Operation& n) { return size_of(n[0], DType::int64); }},
    {"Reshape",
     [](Operation& n) {
       return n.flag("allowzero") ? reshape(n[0], n[1]) : reshape_keeping_zeros(n[0], n[1]);
     }},
    {"Flatten", [](Operation& n) { return flatten(n); }},
    {"Squeeze", [](Operation& n) { return squeeze_axes(n); }},
    {"Unsqueeze",
     [](Operation& n) { return insert_axes(n[0], n.opset < 13 ? n.indices(n.attrs.ints("axes")) : n[1]); }},
    {"Transpose", [](Operation& n) { return permute(n); }},
    {"Expand", [](Operation& n) { return broadcast_to(n[0], broadcast_shapes(dims_of(n[0]), n[1])); }},
    {"Tile", [](Operation& n) { return tile(n[0], n[1]); }},
    {"Concat",
     [](Operation& n) { return n.inputs.size() <= 1 ? n[0] : concat(n.rest(), n.attrs.integer("axis")); }},
    {"Split", [](Operation& n) { return split_parts(n); }},
    {"Slice", [](Operation& n) { return slice_part(n); }},
    {"Pad", [](Operation& n) { return add_padding(n); }},
    {"CenterCropPad", [](Operation& n) { return center_crop_pad(n); }},
    {"Trilu", [](Operation& n) { return triangle(n); }},
    {"ReverseSequence",
     [](Operation& n) {
       return reverse_sequences(n[0], n[1], n.integer("batch_axis", 1), n.integer("time_axis", 0));
     }},
    {"RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     [](Operation& n) { return random_numbers(n); }},
    {"Bernoulli", [](Operation& n) { return bernoulli(n); }},
    {"Multinomial", [](Operation& n) { return multinomial(n); }},
    {"Dropout", [](Operation& n) { return dropout(n); }},
};

}  // namespace

OpRules array_rules() { return kRules; }

}  // namespace thaw::core::onnx
