// Elementwise functions, reductions and products.
#include <cmath>
#include <limits>
#include <numbers>

#include "formats/export/ops.h"
#include "formats/openvino/writer/translation.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/quantize.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace thaw::core::openvino {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_narrow(DType dtype) { return is_integer(dtype) && element_size(dtype) < sizeof(int32_t); }
Ref widened(const Step& s, const Ref& x) { return is_narrow(x.dtype) ? s.cast(x, DType::int32) : x; }

// OpenVINO holds a number at the limit of a narrow type, where TensorFlow keeps its low bits.
Ref narrowed(const Step& s, Ref x, DType dtype) {
  if (!is_narrow(dtype) || x.dtype == DType::boolean) return s.cast(x, dtype);
  const double count = std::ldexp(1, static_cast<int>(8 * element_size(dtype)));
  const Ref half = number(count / 2, DType::int32);
  x = s.cast(x, DType::int32);
  if (is_signed_integer(dtype)) x = s.map("Add", {x, half});
  x = s.map({"BitwiseAnd", 13}, {x, number(count - 1, DType::int32)});
  return s.cast(is_signed_integer(dtype) ? s.map("Subtract", {x, half}) : x, dtype);
}

Ref divide(const Step& s, const Ref& a, const Ref& b) {
  return s.map("Divide", {a, b}, {{"m_pythondiv", false}});
}

Ref compute_unary(const Step& s, const Ref& x) {
  using enum Unary;
  constexpr double kSeluAlpha = 1.6732632423543772, kSeluScale = 1.0507009873554805;
  static const std::map<Unary, Kind> kKinds{{abs, "Abs"},
                                            {neg, "Negative"},
                                            {sign, "Sign"},
                                            {sqrt, "Sqrt"},
                                            {exp, "Exp"},
                                            {log, "Log"},
                                            {sin, "Sin"},
                                            {cos, "Cos"},
                                            {tan, "Tan"},
                                            {asin, "Asin"},
                                            {acos, "Acos"},
                                            {atan, "Atan"},
                                            {sinh, "Sinh"},
                                            {cosh, "Cosh"},
                                            {tanh, "Tanh"},
                                            {asinh, {"Asinh", 4}},
                                            {acosh, {"Acosh", 4}},
                                            {atanh, {"Atanh", 4}},
                                            {erf, "Erf"},
                                            {floor, "Floor"},
                                            {ceil, "Ceiling"},
                                            {relu, "ReLU"},
                                            {sigmoid, "Sigmoid"},
                                            {softplus, {"SoftPlus", 4}},
                                            {logical_not, "LogicalNot"},
                                            {bitwise_not, {"BitwiseNot", 13}}};
  const auto parameter = [&](double value) { return s.reshape(number(value, x.dtype), {1}); };
  const Type type{x.dtype, x.shape};
  const Unary function = unary_function(s.attrs);
  if (kKinds.contains(function)) return s.map(kKinds.at(function), {x});
  if (function == reciprocal) return divide(s, number(1, x.dtype), x);
  if (function == round) return s.map({"Round", 5}, {x}, {{"mode", word("half_to_even")}});
  if (function == is_nan) return s.map({"IsNaN", 10}, {x}, {}, DType::boolean);
  if (function == relu6) return s.map("Clamp", {x}, {{"min", 0}, {"max", 6}});
  if (function == elu) return s.map("Elu", {x}, {{"alpha", 1}});
  if (function == selu) return s.emit("Selu", {x, parameter(kSeluAlpha), parameter(kSeluScale)}, {}, type);
  if (function == leaky_relu) return s.emit("PReLU", {x, number(s.attrs.real("alpha"), x.dtype)}, {}, type);
  refuse("OpenVINO has no function like {}", to_string(function));
}

Ref translate_unary(const Step& s) {
  return narrowed(s, compute_unary(s, widened(s, s[0])), s.result().dtype);
}

Ref translate_binary(const Step& s) {
  using enum Binary;
  static const std::map<Binary, Kind> kKinds{{add, "Add"},
                                             {sub, "Subtract"},
                                             {mul, "Multiply"},
                                             {mod, "Mod"},
                                             {floor_mod, "FloorMod"},
                                             {pow, "Power"},
                                             {minimum, "Minimum"},
                                             {maximum, "Maximum"},
                                             {equal, "Equal"},
                                             {not_equal, "NotEqual"},
                                             {less, "Less"},
                                             {less_equal, "LessEqual"},
                                             {greater, "Greater"},
                                             {greater_equal, "GreaterEqual"},
                                             {logical_and, "LogicalAnd"},
                                             {logical_or, "LogicalOr"},
                                             {bitwise_and, {"BitwiseAnd", 13}},
                                             {bitwise_or, {"BitwiseOr", 13}},
                                             {bitwise_xor, {"BitwiseXor", 13}}};
  const Binary function = binary_function(s.attrs);
  const Ref a = widened(s, s[0]), b = widened(s, s[1]);
  const DType dtype = s.result().dtype;
  if (function == div) return narrowed(s, divide(s, a, b), dtype);
  if (!kKinds.contains(function)) refuse("OpenVINO has no function like {}", to_string(function));
  return narrowed(s, s.map(kKinds.at(function), {a, b}, {}, dtype == DType::boolean ? dtype : a.dtype),
                  dtype);
}

Ref translate_select(const Step& s) { return s.map("Select", s.operands); }

// The mark keeps OpenVINO from widening weights before it has to.
Ref decompressed(const Step& s, const Ref& weights) {
  Ref wide = s.finish("Convert", {weights}, {{"destination_type", s.result().dtype}});
  if (weights.dtype != DType::float16) return wide;
  pugi::xml_node mark = s.out.layer(wide.layer).append_child("rt_info").append_child("attribute");
  mark.append_attribute("name") = "decompression";
  mark.append_attribute("version") = 0;
  return wide;
}

// Of a constant it is a weight that is to stay narrow.
Ref translate_cast(const Step& s) {
  const DType dtype = s.result().dtype;
  if (s[0].constant) return decompressed(s, s[0]);
  if (dtype == DType::boolean && s[0].dtype != dtype) {
    return s.map("NotEqual", {s[0], number(0, s[0].dtype)}, {}, dtype);
  }
  return narrowed(s, s[0], dtype);
}

Ref translate_range(const Step& s) {
  return s.finish({"Range", 4}, {s.scalar(0), s.scalar(1), s.scalar(2)}, {{"output_type", s.result().dtype}});
}

// A layer that does the node's work on operands that `widened` gave.
Ref accumulated(const Step& s, Kind kind, const Refs& operands, const Attrs& attrs) {
  return narrowed(s, s.emit(kind, operands, attrs, {operands[0].dtype, s.result().shape}), s.result().dtype);
}

Ref translate_matmul(const Step& s) {
  return accumulated(s, "MatMul", {widened(s, s[0]), widened(s, s[1])},
                     {{"transpose_a", false}, {"transpose_b", false}});
}

Ref translate_reduce(const Step& s) {
  using enum Reduction;
  static const std::map<Reduction, Kind> kKinds{
      {sum, "ReduceSum"}, {mean, "ReduceMean"}, {prod, "ReduceProd"}, {min, "ReduceMin"}, {max, "ReduceMax"}};
  const Ref axes = s.vector(1);
  if (!axes.constant) refuse("OpenVINO reduces only along constant axes");
  if (axes.constant.size() == 0) return s[0];
  Ints distinct;
  for (const int64_t axis : axes.constant.to_ints()) distinct.push_back(s[0].shape.normalize_axis(axis));
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return accumulated(s, kKinds.at(reduction_function(s.attrs)), {widened(s, s[0]), ints(distinct)},
                     {{"keep_dims", s.attrs.flag("keep_dims")}});
}

// Only a stable TopK gives the first of equal values.
Refs first_extremes(const Step& s, const Ref& x, const Ref& count, int64_t axis, bool is_least) {
  Shape shape = x.shape;
  shape.set(axis, count.constant ? count.constant.to_int() : kUnknown);
  const Attrs attrs{{"axis", int64_t{shape.normalize_axis(axis)}},
                    {"mode", word(is_least ? "min" : "max")},
                    {"sort", word("value")},
                    {"stable", true},
                    {"index_element_type", DType::int32}};
  return s.out.add({"TopK", 11}, {x, count}, attrs, {{x.dtype, shape}, {DType::int32, shape}});
}

Ref translate_arg_reduce(const Step& s) {
  const bool is_min = reduction_function(s.attrs) == Reduction::min;
  Ref x = is_float(s[0].dtype) ? s[0] : s.cast(s[0], DType::int32);
  if (is_float(x.dtype)) {
    const Ref is_nan = s.map({"IsNaN", 10}, {x}, {}, DType::boolean);
    x = s.map("Select", {is_nan, number(is_min ? kInfinity : -kInfinity, x.dtype), x});
  }
  const Ref axis = s.vector(1);
  const Ref places = first_extremes(s, x, number(1), axis.constant.to_int(), is_min)[1];
  return s.cast(s.emit("Squeeze", {places, axis}, {}, {DType::int32, s.result().shape}), s.result().dtype);
}

// OpenVINO writes out of bounds for a count of 0, so a count that may be 0 takes one and cuts it off.
Refs translate_top_k(const Step& s) {
  const Ref count = s.scalar(1);
  const bool may_be_zero = !count.constant || count.constant.to_int() == 0;
  const Ref taken = may_be_zero ? s.map("Maximum", {count, number(1, count.dtype)}) : count;
  const Refs best = first_extremes(s, widened(s, s[0]), taken, -1, false);
  Refs results;
  for (size_t i = 0; i < best.size(); ++i) {
    results.push_back(s.cast(best[i], s.result(i).dtype));
    if (may_be_zero)
      results[i] =
          s.emit({"Slice", 8}, {results[i], ints({0}), s.vector(1), ints({1}), ints({-1})}, {}, s.result(i));
  }
  return results;
}

Ref translate_cumulative(const Step& s) {
  const Ref axis = s.scalar(1);
  if (!axis.constant) refuse("OpenVINO sums only along a constant axis");
  return accumulated(s, {"CumSum", 3}, {widened(s, s[0]), axis},
                     {{"exclusive", s.attrs.flag("exclusive")}, {"reverse", s.attrs.flag("reverse")}});
}

Ref translate_softmax(const Step& s) {
  return s.finish(s.attrs.flag("log") ? Kind("LogSoftmax", 5) : Kind("SoftMax"), {s[0]},
                  {{"axis", s[0].shape.rank() - 1}});
}

// With the Dequantize after it, this is the form in which OpenVINO finds the layers to run in 8 bits.
Ref translate_quantize(const Step& s) {
  const Levels levels = Levels::of(s.attrs);
  const auto real = [](double value) { return number(value, DType::float32); };
  const Refs operands{s[0], real(levels.value_of(0)), real(levels.value_of(Levels::kHighest)), real(0),
                      real(Levels::kHighest)};
  return s.cast(s.map("FakeQuantize", operands, {{"levels", Levels::kHighest + 1}}), DType::uint8);
}

Ref translate_dequantize(const Step& s) {
  const Levels levels = Levels::of(s.attrs);
  const Ref centred =
      s.map("Subtract", {s.cast(s[0], DType::float32), number(levels.zero_point, DType::float32)});
  return s.map("Multiply", {centred, number(levels.scale, DType::float32)});
}

Ref translate_scaled_weights(const Step& s) {
  Shape shape(Ints(s[0].shape.rank(), 1));
  shape.set(s.attrs.integer("axis"), s[1].shape.size());
  return s.map("Multiply", {decompressed(s, s[0]), s.reshape(s[1], shape)});
}

// OpenVINO merges equal layers even if they draw without a seed. So each adds numbers from a seed of its own.
Ref uniform_noise(const Step& s) {
  const Ref zero = number(0, DType::float32), unit = number(1, DType::float32);
  const auto draw = [&](int64_t seed) {
    return s.finish({"RandomUniform", 8}, {s.vector(0), zero, unit},
                    {{"output_type", DType::float32}, {"global_seed", 0}, {"op_seed", seed}});
  };
  const Ref fresh = draw(0);
  return s.map("Mod", {s.map("Add", {fresh, draw(fresh.layer)}), unit});
}

// Normal numbers come from two uniform ones, by Box and Muller's method.
Ref translate_noise(const Step& s) {
  const DType dtype = s.result().dtype;
  if (dtype != DType::float32) refuse("OpenVINO draws no {} numbers", dtype);
  if (s.attrs.text("distribution") == "uniform") return uniform_noise(s);
  const Ref logarithm = s.map("Log", {s.map("Subtract", {number(1, dtype), uniform_noise(s)})});
  const Ref radius = s.map("Sqrt", {s.map("Multiply", {logarithm, number(-2, dtype)})});
  const Ref angle = s.map("Multiply", {uniform_noise(s), number(2 * std::numbers::pi, dtype)});
  return s.map("Multiply", {radius, s.map("Cos", {angle})});
}

constexpr Translation kTranslations[] = {
    {&op::unary, one<translate_unary>},
    {&op::binary, one<translate_binary>},
    {&op::select, one<translate_select>},
    {&op::cast, one<translate_cast>},
    {&op::range, one<translate_range>},
    {&op::matmul, one<translate_matmul>},
    {&op::reduce, one<translate_reduce>},
    {&op::arg_reduce, one<translate_arg_reduce>},
    {&op::cumulative, one<translate_cumulative>},
    {&op::softmax, one<translate_softmax>},
    {&op::top_k, translate_top_k},
    {&op::quantize, one<translate_quantize>},
    {&op::dequantize, one<translate_dequantize>},
    {&exporting::scaled_weights, one<translate_scaled_weights>},
    {&exporting::noise, one<translate_noise>},
};

}  // namespace

std::span<const Translation> arithmetic_translations() { return kTranslations; }

}  // namespace thaw::core::openvino
