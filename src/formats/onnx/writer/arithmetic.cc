// Elementwise functions, reductions and products.
#include <limits>
#include <map>

#include "formats/export/ops.h"
#include "formats/onnx/writer/translation.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/quantize.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace thaw::core::onnx {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Ref test(const Step& s, std::string_view op, Refs operands) {
  return s.emit(op, std::move(operands), {}, DType::boolean);
}

Ref translate_unary(const Step& s) {
  using enum Unary;
  static const std::map<Unary, std::string_view> kOps{{abs, "Abs"},
                                                      {neg, "Neg"},
                                                      {sign, "Sign"},
                                                      {sqrt, "Sqrt"},
                                                      {reciprocal, "Reciprocal"},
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
                                                      {asinh, "Asinh"},
                                                      {acosh, "Acosh"},
                                                      {atanh, "Atanh"},
                                                      {erf, "Erf"},
                                                      {floor, "Floor"},
                                                      {ceil, "Ceil"},
                                                      {round, "Round"},
                                                      {relu, "Relu"},
                                                      {sigmoid, "Sigmoid"},
                                                      {elu, "Elu"},
                                                      {softplus, "Softplus"},
                                                      {selu, "Selu"},
                                                      {logical_not, "Not"}};
  const Unary function = unary_function(s.attrs);
  if (kOps.contains(function)) return s.emit(kOps.at(function), {s[0]});
  if (function == is_nan) return test(s, "IsNaN", {s[0]});
  if (function == relu6 && s[0].dtype == DType::float64) {
    return s.emit("Min", {s.emit("Relu", {s[0]}), number(6, s[0].dtype)});
  }
  if (function == relu6) return s.emit("Clip", {s[0], number(0, s[0].dtype), number(6, s[0].dtype)});
  if (function == leaky_relu) return s.emit("LeakyRelu", {s[0]}, {{"alpha", s.attrs.real("alpha")}});
  if (function != bitwise_not) refuse("ONNX has no function like {}", to_string(function));
  return s.emit("Sub", {s.out.cast(number(-1, DType::int64), s[0].dtype), s[0]});
}

Ref translate_comparison(const Step& s, Binary function) {
  using enum Binary;
  if (s[0].dtype == DType::string) s.out.require_opset(19, "comparing strings");
  if (function == equal) return test(s, "Equal", s.operands);
  if (function == not_equal) return s.emit("Not", {test(s, "Equal", s.operands)});
  const std::string strict = function == less || function == less_equal ? "Less" : "Greater";
  if (function == less || function == greater) return test(s, strict, s.operands);
  if (s.out.opset() >= 12) return test(s, strict + "OrEqual", s.operands);
  return s.emit("Or", {test(s, strict, s.operands), test(s, "Equal", s.operands)});
}

// The least integer divided by -1 would stop ONNX Runtime's process.
Ref translate_signed_division(const Step& s, std::string_view op) {
  if (s[1].constant && std::ranges::count(s[1].constant.to_ints(), -1) == 0) return s.emit(op, s.operands);
  const Ref is_negation = test(s, "Equal", {s[1], number(-1, s[1].dtype)});
  const Ref result = s.emit(op, {s[0], s.emit("Where", {is_negation, number(1, s[1].dtype), s[1]})});
  return op == "Mod" ? result : s.emit("Where", {is_negation, s.emit("Neg", {s[0]}), result});
}

Ref translate_binary(const Step& s) {
  using enum Binary;
  static const std::map<Binary, std::string_view> kOps{{add, "Add"},
                                                       {sub, "Sub"},
                                                       {mul, "Mul"},
                                                       {div, "Div"},
                                                       {floor_mod, "Mod"},
                                                       {pow, "Pow"},
                                                       {minimum, "Min"},
                                                       {maximum, "Max"},
                                                       {logical_and, "And"},
                                                       {logical_or, "Or"},
                                                       {bitwise_and, "BitwiseAnd"},
                                                       {bitwise_or, "BitwiseOr"},
                                                       {bitwise_xor, "BitwiseXor"}};
  const Binary function = binary_function(s.attrs);
  if (function >= equal && function <= greater_equal) return translate_comparison(s, function);
  if (function == mod) return s.emit("Mod", s.operands, {{"fmod", 1}});
  if (!kOps.contains(function)) refuse("ONNX has no function like {}", to_string(function));
  if ((function == div || function == floor_mod) && is_index(s[0].dtype)) {
    return translate_signed_division(s, kOps.at(function));
  }
  if (function >= bitwise_and) s.out.require_opset(18, to_string(function));
  if ((function == minimum || function == maximum) && is_integer(s[0].dtype) && s.out.opset() < 12) {
    return s.emit("Where", {test(s, function == minimum ? "Less" : "Greater", s.operands), s[0], s[1]});
  }
  return s.emit(kOps.at(function), s.operands);
}

Ref translate_select(const Step& s) { return s.emit("Where", s.operands); }

// Of a constant it is a weight that is to stay narrow.
Ref translate_cast(const Step& s) {
  if (!s[0].constant) return s.out.cast(s[0], s.result().dtype);
  return s.emit("Cast", {s[0]}, {{"to", s.result().dtype}}, s.result().dtype);
}

Ref translate_range(const Step& s) { return s.emit("Range", {s.scalar(0), s.scalar(1), s.scalar(2)}); }
Ref translate_matmul(const Step& s) { return s.emit("MatMul", s.operands); }

Ref reduced(const Step& s, std::string_view op, const Ref& x) {
  Attrs attrs{{"keepdims", int64_t{s.attrs.flag("keep_dims")}}};
  const Ref axes = s.vector(1);
  if (!axes.constant) attrs.set("noop_with_empty_axes", 1);
  return s.out.emit_listing(op, x, axes, "axes", op == "ReduceSum" ? 13 : 18, attrs)[0];
}

// Whether ONNX Runtime's extremes keep a NaN depends on where it is, so its place is not left to them.
Ref translate_extreme(const Step& s, std::string_view op) {
  Ref extreme = reduced(s, op, s[0]);
  if (!is_float(s[0].dtype)) return extreme;
  const Ref nans = s.emit("Where", {test(s, "IsNaN", {s[0]}), s[0], number(0, s[0].dtype)});
  return s.emit("Sub", {extreme, reduced(s, "ReduceSum", nans)});
}

// The mean of nothing is NaN, and not in ONNX Runtime.
Ref translate_mean(const Step& s) {
  const Ref axes = s.vector(1);
  Ref mean = reduced(s, "ReduceMean", s[0]);
  const auto is_filled = [&](int64_t axis) { return s.shape(0)[axis] > 0; };
  if (axes.constant && std::ranges::all_of(axes.constant.to_ints(), is_filled)) return mean;
  const Ref is_empty = test(s, "Equal", {s.emit("Size", {s[0]}, {}, DType::int64), number(0, DType::int64)});
  return s.emit("Where", {is_empty, number(std::numeric_limits<double>::quiet_NaN(), mean.dtype), mean});
}

Ref translate_reduce(const Step& s) {
  const Reduction function = reduction_function(s.attrs);
  if (function == Reduction::min) return translate_extreme(s, "ReduceMin");
  if (function == Reduction::max) return translate_extreme(s, "ReduceMax");
  if (function == Reduction::mean) return translate_mean(s);
  return reduced(s, function == Reduction::sum ? "ReduceSum" : "ReduceProd", s[0]);
}

Ref translate_arg_reduce(const Step& s) {
  const bool is_min = reduction_function(s.attrs) == Reduction::min;
  Ref x = s[0];
  if (is_float(x.dtype)) {
    x = s.emit("Where", {test(s, "IsNaN", {x}), number(is_min ? kInfinity : -kInfinity, x.dtype), x});
  }
  const Attrs attrs{{"axis", s.vector(1).constant.to_int()}, {"keepdims", 0}};
  return s.out.cast(s.emit(is_min ? "ArgMin" : "ArgMax", {x}, attrs, DType::int64), s.result().dtype);
}

Ref translate_cumulative(const Step& s) {
  return s.emit(
      "CumSum", {s[0], s.scalar(1)},
      {{"exclusive", int64_t{s.attrs.flag("exclusive")}}, {"reverse", int64_t{s.attrs.flag("reverse")}}});
}

Ref translate_softmax(const Step& s) {
  return s.emit(s.attrs.flag("log") ? "LogSoftmax" : "Softmax", {s[0]}, {{"axis", -1}});
}

Refs translate_top_k(const Step& s) {
  const Refs best = s.out.emit_all("TopK", {s[0], s.vector(1)}, {{"axis", -1}}, {std::nullopt, DType::int64});
  return {best[0], s.out.cast(best[1], s.result(1).dtype)};
}

Ref translate_levels(const Step& s) {
  const Levels levels = Levels::of(s.attrs);
  return s.emit(s.node.is(op::quantize) ? "QuantizeLinear" : "DequantizeLinear",
                {s[0], Tensor::scalar(levels.scale), number(levels.zero_point, DType::uint8)}, {},
                s.result().dtype);
}

Ref translate_scaled_weights(const Step& s) {
  s.out.require_opset(13, "a scale for each channel");
  return s.emit("DequantizeLinear", {s[0], s[1], Tensor::zeros(DType::int8, s.shape(1))}, s.attrs,
                DType::float32);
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
    {&op::quantize, one<translate_levels>},
    {&op::dequantize, one<translate_levels>},
    {&exporting::scaled_weights, one<translate_scaled_weights>},
};

}  // namespace

std::span<const Translation> arithmetic_translations() { return kTranslations; }

}  // namespace thaw::core::onnx
