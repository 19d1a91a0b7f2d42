// Ops that work on each element alone.
#include <cctype>
#include <limits>

#include "formats/common/stand_in.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/reader/operation.h"
#include "lower/activations.h"
#include "lower/recipes.h"
#include "ops/number_text.h"
#include "ops/regex.h"

namespace thaw::core::onnx {
namespace {

Val fold(Binary function, const Operation& n) {
  Val total = n[0];
  for (const Val next : n.rest(1)) total = binary(function, total, next);
  return total;
}

// The op has the name of the IR's function, but for its capital.
Val unary_namesake(const Operation& n) {
  std::string function(n.op);
  function[0] = static_cast<char>(std::tolower(function[0]));
  return build(op::unary, {n[0]}, {{"function", function}});
}

// Integers go through float64.
Val as_real(Val x, FunctionRef<Val(Val)> work) {
  return is_float(x.dtype()) ? work(x) : cast(work(cast(x, DType::float64)), x.dtype());
}

Val power(const Operation& n) {
  const Val x = n[0];
  const Tensor* exponent = n[1].known_value();
  if (is_float(x.dtype()) && exponent && exponent->size() == 1 &&
      exponent->rank() <= std::max(x.shape().rank(), 0)) {
    if (exponent->to_number() == 2) return square(x);
    if (exponent->to_number() == 3) return x * square(x);
  }
  if (is_float(x.dtype())) return pow(x, cast(n[1], x.dtype()));
  if (is_float(n[1].dtype()))
    return as_real(x, [&](Val base) { return pow(base, cast(n[1], base.dtype())); });
  // A negative power is a fraction, which leaves something only of 1 and -1.
  const Val count = cast(n[1], x.dtype());
  return select(logical_and(less(count, 0), not_equal(abs(x), 1)), 0, pow(x, abs(count)));
}

Val modulo(const Operation& n) {
  if (n.flag("fmod")) return binary(Binary::mod, n[0], n[1]);
  const Val rest = floor_mod(n[0], n[1]);
  return is_float(rest.dtype()) ? select(equal(rest, 0), sign(n[1]) * 0, rest) : rest;
}

Val shift(const Operation& n) {
  const std::string& direction = n.attrs.text("direction");
  require(direction == "LEFT" || direction == "RIGHT", "its direction should be LEFT or RIGHT");
  const Val shifted = binary(direction == "LEFT" ? Binary::shift_left : Binary::shift_right, n[0], n[1]);
  const Val is_beyond = logical_or(less(n[1], 0), greater_equal(n[1], 8 * element_size(n[0].dtype())));
  return select(is_beyond, direction == "LEFT" ? Operand(0) : Operand(-cast(less(n[0], 0), n[0].dtype())),
                shifted);
}

Val clip(const Operation& n) {
  Val x = n[0];
  const DType dtype = x.dtype();
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (n.opset < 11) return minimum(maximum(x, n.real("min", -kLargest)), n.real("max", kLargest));
  if (n.optional(1)) x = maximum(x, n.scalar(1, 0, dtype));
  return n.optional(2) ? minimum(x, n.scalar(2, 0, dtype)) : x;
}

Val text_constant(Val beside, std::string text) {
  return beside.builder().constant(Tensor::scalar(std::move(text)));
}

Val to_text(Val x) {
  const bool is_real = is_float(x.dtype());
  const Val text = build(op::as_string, {x.dtype() == DType::boolean ? cast(x, DType::int32) : x},
                         {{"flag", std::string()},
                          {"width", int64_t{-1}},
                          {"precision", int64_t{is_real ? 8 : -1}},
                          {"style", std::string(is_real ? "g" : "f")}});
  if (!is_real) return text;
  const Val infinity = select(less(x, 0), text_constant(x, "-INF"), text_constant(x, "INF"));
  return select(is_finite(x), text, select(is_nan(x), text_constant(x, "NaN"), infinity));
}

Val convert_to(Val x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (dtype == DType::string) return to_text(x);
  if (x.dtype() != DType::string) return cast(x, dtype);
  const DType parsed = is_float(dtype) ? DType::float64 : dtype == DType::uint64 ? dtype : DType::int64;
  return cast(build(op::parse_number, {x}, {{"dtype", parsed}}), dtype);
}

// A stand-in's type is a guess, and would go unreported if nothing but that type were used.
DType certain_dtype(Val x) {
  for (const Value* value = x.value(); value->producer();) {
    require(!is_stand_in(*value), "the type to cast to is not known");
    const std::vector<Value*>& inputs = value->producer()->inputs();
    const auto same =
        std::ranges::find(inputs, x.dtype(), [](const Value* input) { return input->type.dtype; });
    if (same == inputs.end()) break;
    value = *same;
  }
  return x.dtype();
}

Val reinterpret(const Operation& n) {
  const DType dtype = dtype_of(n.attrs.integer("to"));
  require(element_size(dtype) == element_size(n[0].dtype()), "{} and {} differ in width", n[0].dtype(),
          dtype);
  return cast(bitcast(n[0], dtype == DType::boolean ? DType::uint8 : dtype), dtype);
}

Val is_infinite(const Operation& n) {
  const Val wanted = select(less(n[0], 0), n.builder.number(n.flag("detect_negative", true), DType::boolean),
                            n.builder.number(n.flag("detect_positive", true), DType::boolean));
  return logical_and(unary(Unary::is_inf, n[0]), wanted);
}

Val chosen_gelu(const Operation& n) {
  const std::string form = n.text("approximate", "none");
  require(form == "none" || form == "tanh", "its approximation should be none or tanh");
  return gelu(n[0], form == "tanh");
}

Val swish(const Operation& n) {
  const double alpha = n.real("alpha", 1);
  return n[0] * sigmoid(alpha == 1 ? n[0] : alpha * n[0]);
}

// The gate of a hard swish is spelled as the rewrites recognise it.
Val hard_sigmoid(Val x, double alpha, double beta) {
  return alpha == 1.0F / 6 && beta == 0.5 ? relu6(x + 3) / 6 : clamp(x * alpha + beta, 0, 1);
}

Val shrink(const Operation& n) {
  const double bias = n.real("bias", 0);
  const double limit = n.real("lambd", 0.5);
  return as_real(
      n[0], [&](Val x) { return select(less(x, -limit), x + bias, select(greater(x, limit), x - bias, 0)); });
}

constexpr OpRule kRules[] = {
    {"Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Log Log1p Neg Reciprocal Relu Round "
     "Sigmoid Sign Sin Sinh Softplus Sqrt Tan Tanh",
     [](Operation& n) { return unary_namesake(n); }},
    {"Erf", [](Operation& n) { return as_real(n[0], [](Val x) { return erf(x); }); }},
    {"Not", [](Operation& n) { return logical_not(n[0]); }},
    {"BitwiseNot", [](Operation& n) { return unary(Unary::bitwise_not, n[0]); }},
    {"IsNaN", [](Operation& n) { return is_nan(n[0]); }},
    {"IsInf", [](Operation& n) { return is_infinite(n); }},
    {"Add StringConcat", [](Operation& n) { return n[0] + n[1]; }},
    {"Sub", [](Operation& n) { return n[0] - n[1]; }},
    {"Mul", [](Operation& n) { return n[0] * n[1]; }},
    {"Div", [](Operation& n) { return n[0] / n[1]; }},
    {"Pow", [](Operation& n) { return power(n); }},
    {"Mod", [](Operation& n) { return modulo(n); }},
    {"Sum", [](Operation& n) { return fold(Binary::add, n); }, OpRule::widened},
    {"Mean", [](Operation& n) { return fold(Binary::add, n) / n.inputs.size(); }, OpRule::widened},
    {"Min", [](Operation& n) { return fold(Binary::minimum, n); }},
    {"Max", [](Operation& n) { return fold(Binary::maximum, n); }},
    {"Equal", [](Operation& n) { return equal(n[0], n[1]); }},
    {"Less", [](Operation& n) { return less(n[0], n[1]); }},
    {"LessOrEqual", [](Operation& n) { return less_equal(n[0], n[1]); }},
    {"Greater", [](Operation& n) { return greater(n[0], n[1]); }},
    {"GreaterOrEqual", [](Operation& n) { return greater_equal(n[0], n[1]); }},
    {"And", [](Operation& n) { return logical_and(n[0], n[1]); }},
    {"Or", [](Operation& n) { return logical_or(n[0], n[1]); }},
    {"Xor", [](Operation& n) { return not_equal(n[0], n[1]); }},
    {"BitwiseAnd", [](Operation& n) { return binary(Binary::bitwise_and, n[0], n[1]); }},
    {"BitwiseOr", [](Operation& n) { return binary(Binary::bitwise_or, n[0], n[1]); }},
    {"BitwiseXor", [](Operation& n) { return binary(Binary::bitwise_xor, n[0], n[1]); }},
    {"BitShift", [](Operation& n) { return shift(n); }},
    {"Where", [](Operation& n) { return select(n[0], n[1], n[2]); }},
    {"Clip", [](Operation& n) { return clip(n); }},
    {"Cast", [](Operation& n) { return convert_to(n[0], dtype_of(n.attrs.integer("to"))); }},
    {"CastLike", [](Operation& n) { return convert_to(n[0], certain_dtype(n[1])); }},
    {"BitCast", [](Operation& n) { return reinterpret(n); }},
    {"RegexFullMatch",
     [](Operation& n) { return build(op::regex_match, {n[0], text_constant(n[0], n.text("pattern", ""))}); }},
    {"LeakyRelu", [](Operation& n) { return leaky_relu(n[0], n.real("alpha", 0.01)); }},
    {"PRelu", [](Operation& n) { return select(less(n[0], 0), n[0] * n[1], n[0]); }},
    {"ThresholdedRelu", [](Operation& n) { return select(greater(n[0], n.real("alpha", 1)), n[0], 0); }},
    {"Elu", [](Operation& n) { return elu(n[0], n.real("alpha", 1)); }, OpRule::widened},
    {"Selu",
     [](Operation& n) { return n.real("gamma", 1.05070102) * elu(n[0], n.real("alpha", 1.67326319)); },
     OpRule::widened},
    {"Celu",
     [](Operation& n) {
       return maximum(n[0], 0) +
              minimum(n.real("alpha", 1) * unary(Unary::expm1, n[0] / n.real("alpha", 1)), 0);
     },
     OpRule::widened},
    {"Gelu", [](Operation& n) { return chosen_gelu(n); }, OpRule::widened},
    {"GeGLU", [](Operation& n) { return chosen_gelu(n) * n[1]; }, OpRule::widened},
    {"Swish", [](Operation& n) { return swish(n); }, OpRule::widened},
    {"SwiGLU", [](Operation& n) { return swish(n) * n[1]; }, OpRule::widened},
    {"HardSigmoid",
     [](Operation& n) { return hard_sigmoid(n[0], n.real("alpha", 0.2), n.real("beta", 0.5)); },
     OpRule::widened},
    {"HardSwish", [](Operation& n) { return n[0] * hard_sigmoid(n[0], 1.0F / 6, 0.5); }, OpRule::widened},
    {"Mish", [](Operation& n) { return n[0] * tanh(softplus(n[0])); }, OpRule::widened},
    {"Softsign", [](Operation& n) { return softsign(n[0]); }, OpRule::widened},
    {"Shrink", [](Operation& n) { return shrink(n); }},
};

}  // namespace

OpRules arithmetic_rules() { return kRules; }

}  // namespace thaw::core::onnx
