#include "ops/special.h"

#define EIGEN_DONT_VECTORIZE
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/broadcast.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

namespace math = Eigen::numext;

using Arguments = std::array<double, BroadcastWalk::kMaxOperands>;

struct Function {
  std::string_view name;
  int arity;
  double (*compute)(const Arguments& x);
};

double inverse_normal(double p) { return p >= 0 && p <= 1 ? math::ndtri(p) : NAN; }

// Near 0 the way through ndtri loses the digits that a Newton step brings back.
double inverse_erf(double x) {
  const double y = inverse_normal((x + 1) / 2) / std::numbers::sqrt2;
  return std::abs(x) < 0.5 ? y - (std::erf(y) - x) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi) : y;
}

// With one parameter at 0, it is the limit.
double incomplete_beta(double a, double b, double x) {
  if (x >= 0 && x <= 1 && std::min(a, b) == 0 && std::max(a, b) > 0) return a == 0 ? 1 : 0;
  return math::betainc(a, b, x);
}

// At a pole, Eigen casts the order to an integer to see whether it is even, as all that are too large for one
// are.
bool is_huge_order_at_pole(double order, double x) { return order >= 0x1p62 && x <= 0 && x == std::floor(x); }

double polygamma(double order, double x) {
  return is_huge_order_at_pole(order, x) ? INFINITY : math::polygamma(order, x);
}

double zeta(double order, double x) {
  return is_huge_order_at_pole(order, x) ? INFINITY : math::zeta(order, x);
}

constexpr Function kFunctions[] = {
    {"gammaln", 1, [](const Arguments& x) { return math::lgamma(x[0]); }},
    {"digamma", 1, [](const Arguments& x) { return x[0] == 0 ? -INFINITY : math::digamma(x[0]); }},
    {"polygamma", 2, [](const Arguments& x) { return polygamma(x[0], x[1]); }},
    {"zeta", 2, [](const Arguments& x) { return zeta(x[0], x[1]); }},
    {"gammainc", 2, [](const Arguments& x) { return math::igamma(x[0], x[1]); }},
    {"gammaincc", 2, [](const Arguments& x) { return math::igammac(x[0], x[1]); }},
    {"betainc", 3, [](const Arguments& x) { return incomplete_beta(x[0], x[1], x[2]); }},
    {"ndtri", 1, [](const Arguments& x) { return inverse_normal(x[0]); }},
    {"erfinv", 1, [](const Arguments& x) { return inverse_erf(x[0]); }},
    {"i0", 1, [](const Arguments& x) { return math::bessel_i0(x[0]); }},
    {"i0e", 1, [](const Arguments& x) { return math::bessel_i0e(x[0]); }},
    {"i1", 1, [](const Arguments& x) { return math::bessel_i1(x[0]); }},
    {"i1e", 1, [](const Arguments& x) { return math::bessel_i1e(x[0]); }},
    {"j0", 1, [](const Arguments& x) { return math::bessel_j0(x[0]); }},
    {"j1", 1, [](const Arguments& x) { return math::bessel_j1(x[0]); }},
    {"k0", 1, [](const Arguments& x) { return math::bessel_k0(x[0]); }},
    {"k0e", 1, [](const Arguments& x) { return math::bessel_k0e(x[0]); }},
    {"k1", 1, [](const Arguments& x) { return math::bessel_k1(x[0]); }},
    {"k1e", 1, [](const Arguments& x) { return math::bessel_k1e(x[0]); }},
    {"y0", 1, [](const Arguments& x) { return math::bessel_y0(x[0]); }},
    {"y1", 1, [](const Arguments& x) { return math::bessel_y1(x[0]); }},
};

constexpr int64_t kCostOfAnElement = 100;

void infer_special(Infer& in) {
  const Function& function = find_function(kFunctions, in.attrs);
  require(in.count() == function.arity, "{} takes {} inputs, not {}", function.name, function.arity,
          in.count());
  require_kind(in.common_dtype(0, in.count()), kFloats, function.name);
  Shape shape;
  for (int i = 0; i < in.count(); ++i) shape = broadcast(shape, in.shape(i));
  in.result(in.dtype(0), shape);
}

void run_special(KernelCall& k) {
  const Function& function = find_function(kFunctions, k.attrs);
  std::array<Tensor, BroadcastWalk::kMaxOperands> operands;
  for (int i = 0; i < std::ssize(operands); ++i) {
    operands[i] = i < k.count() ? convert(k[i], DType::float64) : Tensor::scalar(0.0);
  }
  write_as(DType::float64, k.output(), [&](Tensor& y) {
    const BroadcastWalk walk(y.shape(), {&operands[0].shape(), &operands[1].shape(), &operands[2].shape()});
    walk.walk_in_parallel(kCostOfAnElement, [&](int64_t position, const auto& offsets, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        Arguments x;
        for (size_t j = 0; j < x.size(); ++j)
          x[j] = operands[j].data<double>()[offsets[j] + i * walk.steps()[j]];
        y.data<double>()[position + i] = function.compute(x);
      }
    });
  });
}

}  // namespace

const OpDef op::special{
    .name = "Special", .operands = {1, 3}, .infer = infer_special, .reference = run_special};

Val special(std::string_view function, const Vals& arguments) {
  require(!arguments.empty(), "{} has no inputs", function);
  return build(op::special, arguments, {{"function", std::string(function)}});
}

}  // namespace thaw::core
