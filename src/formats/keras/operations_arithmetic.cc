// keras.ops: arithmetic, reductions and products.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/keras/arrays.h"
#include "formats/keras/operations.h"
#include "formats/keras/promotion.h"
#include "lower/contraction.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/shape.h"

namespace thaw::core::keras {
namespace {

// Booleans as integers.
Val numeric(Val x) { return x.dtype() == DType::boolean ? cast(x, DType::int32) : x; }

Vals of_one(Invocation& f) { return {f.apply({f.x()})}; }
Vals of_real(Invocation& f) { return {f.apply({floating(f.x())})}; }
Vals of_pair(Invocation& f) { return {f.apply(promoted_pair(f))}; }
Vals of_truths(Invocation& f) { return {f.apply({truth(f.x()), truth(f.tensor(f.at(1)))})}; }

Vals real_pair(const Invocation& f) {
  const Vals pair = promoted_pair(f);
  return {floating(pair[0]), floating(pair[1])};
}

Vals of_real_pair(Invocation& f) { return {f.apply(real_pair(f))}; }

Val round_to(Invocation& f) {
  const int64_t decimals = f["decimals"].integer(0);
  if (decimals == 0 || (decimals > 0 && is_integer(f.x().dtype())))
    return is_float(f.x().dtype()) ? round(f.x()) : f.x();
  const double factor = std::pow(10.0, double(decimals));
  return cast(round(floating(f.x()) * factor) / factor, f.x().dtype());
}

// Python's: the quotient that goes with the remainder, which the floor of a rounded quotient may not be.
Val floor_divide(Invocation& f) {
  const Vals v = promoted_pair(f);
  if (!is_float(v[0].dtype())) return floor_div(v[0], v[1]);
  return select(equal(v[1], 0), v[0] / v[1], round((v[0] - floor_mod(v[0], v[1])) / v[1]));
}

Val log_add_exp(Invocation& f) {
  const Vals v = real_pair(f);
  const Val difference = v[0] - v[1];
  return select(is_nan(difference), v[0] + v[1], maximum(v[0], v[1]) + log1p(exp(-abs(difference))));
}

Val nan_to_num(Invocation& f) {
  const Val x = f.x();
  if (x.dtype() != DType::float32 && x.dtype() != DType::float64) {
    if (is_float(x.dtype())) refuse_dtype(x.dtype());
    return x;
  }
  const double most =
      x.dtype() == DType::float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Val limit = select(greater(x, 0), full_like(x, f["posinf"].number(most)), f["neginf"].number(-most));
  return select(is_finite(x), x, select(is_nan(x), f["nan"].number(0), limit));
}

Val extreme(Invocation& f) {
  const bool is_max = f.op == "max";
  const Val y = cast(f.reduced(is_max ? Reduction::max : Reduction::min, numeric(f.x())), f.x().dtype());
  if (!f["initial"]) return y;
  return binary(is_max ? Binary::maximum : Binary::minimum, y, f.tensor(f["initial"], y.dtype()));
}

Val extreme_position(Invocation& f) {
  const Val x = f["axis"] ? f.x() : reshape(f.x(), {-1});
  const int64_t axis = f["axis"].integer(0);
  const Val position =
      f.apply({numeric(x), f.builder.constant(Tensor::scalar(axis))}, {{"output_type", DType::int32}});
  if (!f["keepdims"].flag(false)) return position;
  return f["axis"] ? expand_dims(position, axis) : reshape(position, Ints(known_rank(f.x()), 1));
}

Vals running(Invocation& f) {
  const Val x = numeric(cast(f["axis"] ? f.x() : reshape(f.x(), {-1}), f.dtype(f.x().dtype())));
  return {f.apply({x, f.builder.number(double(f["axis"].integer(0)), DType::int32)})};
}

Val average(Invocation& f) {
  if (!f["weights"]) return f.reduced(Reduction::mean, floating(f.x()));
  const Vals v = real_pair(f);
  if (known_rank(v[0]) != known_rank(v[1]))
    refuse("weights of another rank than the input's are not supported");
  return f.reduced(Reduction::sum, v[0] * v[1]) / f.reduced(Reduction::sum, v[1]);
}

Val norm(Invocation& f) {
  const Val size = abs(floating(f.x()));
  const Config order = f["ord"];
  if (!order || (order.is_text() && order.text() == "fro"))
    return sqrt(f.reduced(Reduction::sum, square(size)));
  if (f.axes(size).size() != 1) refuse("of the matrix norms, only Frobenius's is supported");
  const double p = order.number();
  if (std::isinf(p)) return f.reduced(p > 0 ? Reduction::max : Reduction::min, size);
  if (p == 0) return f.reduced(Reduction::sum, cast(truth(size), size.dtype()));
  return pow(f.reduced(Reduction::sum, pow(size, p)), 1 / p);
}

// numpy's, in which a vector stands for a row or a column.
Val matrix_product(Invocation& f) {
  Vals v = promoted_pair(f);
  if (v[0].dtype() == DType::int8) v = {cast(v[0], DType::int32), cast(v[1], DType::int32)};
  const bool is_row = known_rank(v[0]) == 1, is_column = known_rank(v[1]) == 1;
  Val product = matmul(is_row ? expand_dims(v[0], 0) : v[0], is_column ? expand_dims(v[1], 1) : v[1]);
  if (is_row) product = squeeze(product, {-2});
  return is_column ? squeeze(product, {-1}) : product;
}

Val dot(Invocation& f) {
  const Vals v = promoted_pair(f);
  if (known_rank(v[0]) == 0 || known_rank(v[1]) == 0) return v[0] * v[1];
  const bool is_last = f.op == "Inner" || known_rank(v[1]) == 1;
  return tensordot(v[0], v[1], Config::parse(is_last ? "[-1, -1]" : "[-1, -2]"));
}

// The equation may leave out the result.
Val einsum_of(Invocation& f) {
  const Vals operands = promoted(f, f["*"].items());
  if (operands.size() > 2) refuse("an einsum of more than two operands is not supported");
  std::string equation = f["subscripts"].text();
  std::erase(equation, ' ');
  if (equation.find("->") != std::string::npos) return einsum(equation, operands);
  std::string result;
  for (const char letter : equation) {
    if (absl::ascii_isalpha(letter) && std::ranges::count(equation, letter) == 1) result += letter;
  }
  std::ranges::sort(result);
  return einsum(equation + (equation.find("...") == std::string::npos ? "->" : "->...") + result, operands);
}

constexpr Function kOperations[] = {
    {"Absolute:Abs Abs Negative:Neg Sign Real Imag Conjugate:Conj Conj BitwiseInvert:Invert "
     "BitwiseNot:Invert "
     "Copy:Identity Det:MatrixDeterminant Inv:MatrixInverse",
     "x", of_one},
    {"Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Arcsin:Asin Arccos:Acos "
     "Arctan:Atan "
     "Arcsinh:Asinh Arccosh:Acosh Arctanh:Atanh Erf Erfc Erfinv Lgamma Floor Ceil Fabs:Abs Isnan:IsNan "
     "Isinf:IsInf Isfinite:IsFinite",
     "x", of_real},
    {"Square", "x", [](Invocation& f) { return square(numeric(f.x())); }},
    {"Exp2", "x", [](Invocation& f) { return pow(2, floating(f.x())); }},
    {"Log2", "x", [](Invocation& f) { return log(floating(f.x())) / std::numbers::ln2; }},
    {"Log10", "x", [](Invocation& f) { return log(floating(f.x())) / std::numbers::ln10; }},
    {"Cbrt", "x", [](Invocation& f) { return sign(floating(f.x())) * pow(abs(floating(f.x())), 1.0 / 3); }},
    {"Deg2rad", "x", [](Invocation& f) { return floating(f.x()) * (std::numbers::pi / 180); }},
    {"Rad2deg", "x", [](Invocation& f) { return floating(f.x()) * (180 / std::numbers::pi); }},
    {"Trunc", "x",
     [](Invocation& f) { return is_float(f.x().dtype()) ? sign(f.x()) * floor(abs(f.x())) : f.x(); }},
    {"Round", "x decimals", [](Invocation& f) { return round_to(f); }},
    {"NanToNum", "x nan posinf neginf", [](Invocation& f) { return nan_to_num(f); }},
    {"LogicalNot", "x", [](Invocation& f) { return logical_not(truth(f.x())); }},
    {"Clip", "x x_min x_max",
     [](Invocation& f) {
       const Val x = numeric(f.x());
       return clamp(x, f.tensor(f["x_min"], x.dtype()), f.tensor(f["x_max"], x.dtype()));
     }},

    {"Add:AddV2 Subtract:Sub Multiply:Mul Power:Pow Maximum Minimum Mod:FloorMod Fmod:TruncateMod Equal "
     "NotEqual "
     "Less LessEqual Greater GreaterEqual",
     "x1 x2", of_pair},
    {"BitwiseAnd BitwiseOr BitwiseXor BitwiseLeftShift:LeftShift LeftShift BitwiseRightShift:RightShift "
     "RightShift",
     "x y", of_pair},
    {"Divide:RealDiv TrueDivide:RealDiv DivideNoNan:DivNoNan Arctan2:Atan2", "x1 x2", of_real_pair},
    {"LogicalAnd LogicalOr LogicalXor:NotEqual", "x1 x2", of_truths},
    {"FloorDivide", "x1 x2", [](Invocation& f) { return floor_divide(f); }},
    {"Logaddexp", "x1 x2", [](Invocation& f) { return log_add_exp(f); }},
    {"Hypot", "x1 x2",
     [](Invocation& f) {
       const Vals v = real_pair(f);
       return abs(binary(Binary::complex, v[0], v[1]));
     }},
    {"Where", "condition x1 x2",
     [](Invocation& f) {
       if (!f["x1"] || !f["x2"]) refuse("`where` without values is not supported");
       const Vals v = promoted(f, {f["x1"], f["x2"]});
       return select(truth(f.x()), v[0], v[1]);
     }},

    {"Sum", "x axis keepdims", [](Invocation& f) { return f.reduced(Reduction::sum, accumulating(f.x())); }},
    {"Prod", "x axis keepdims dtype",
     [](Invocation& f) {
       return f.reduced(Reduction::prod, cast(f.x(), f.dtype(accumulating(f.x()).dtype())));
     }},
    {"Mean", "x axis keepdims", [](Invocation& f) { return f.reduced(Reduction::mean, floating(f.x())); }},
    {"Average", "x weights axis", [](Invocation& f) { return average(f); }},
    {"Var", "x axis keepdims", [](Invocation& f) { return f.variance(floating(f.x())); }},
    {"Std", "x axis keepdims", [](Invocation& f) { return sqrt(f.variance(floating(f.x()))); }},
    {"Max:max Amax:max Min:min Amin:min", "x axis keepdims initial",
     [](Invocation& f) { return extreme(f); }},
    {"Ptp", "x axis keepdims",
     [](Invocation& f) { return f.reduced(Reduction::max, f.x()) - f.reduced(Reduction::min, f.x()); }},
    {"All", "x axis keepdims", [](Invocation& f) { return f.reduced(Reduction::all, truth(f.x())); }},
    {"Any", "x axis keepdims", [](Invocation& f) { return f.reduced(Reduction::any, truth(f.x())); }},
    {"CountNonzero", "x axis",
     [](Invocation& f) { return f.reduced(Reduction::sum, numeric(truth(f.x()))); }},
    {"Logsumexp", "x axis keepdims",
     [](Invocation& f) { return f.reduced(Reduction::logsumexp, floating(f.x())); }},
    {"Norm", "x ord axis keepdims", [](Invocation& f) { return norm(f); }},
    {"Argmax:ArgMax Argmin:ArgMin", "x axis keepdims", [](Invocation& f) { return extreme_position(f); }},
    {"Cumsum Cumprod", "x axis dtype", running},

    {"Matmul", "x1 x2", [](Invocation& f) { return matrix_product(f); }},
    {"Dot Inner", "x1 x2", [](Invocation& f) { return dot(f); }},
    {"Outer", "x1 x2",
     [](Invocation& f) {
       const Vals v = promoted_pair(f);
       return reshape(v[0], {-1, 1}) * reshape(v[1], {1, -1});
     }},
    {"Tensordot", "x1 x2 axes",
     [](Invocation& f) {
       const Vals v = promoted_pair(f);
       return tensordot(v[0], v[1], f["axes"]);
     }},
    {"Einsum", "* subscripts", [](Invocation& f) { return einsum_of(f); }},
};

}  // namespace

Functions arithmetic_operations() { return kOperations; }

}  // namespace thaw::core::keras
