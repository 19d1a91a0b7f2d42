#include "lower/activations.h"

#include <numbers>

#include "ops/elementwise.h"

namespace thaw::core {

Val gelu(Val x, bool is_approximate) {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x *
         (1 +
          (is_approximate ? tanh(kSlope * (x + 0.044715 * (x * square(x)))) : erf(x / std::numbers::sqrt2)));
}

Val elu(Val x, double alpha) {
  const Val y = unary(Unary::elu, x);
  return alpha == 1 ? y : select(greater(x, 0), y, alpha * y);
}

}  // namespace thaw::core
