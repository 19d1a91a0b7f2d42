#pragma once

#include <string_view>

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (arguments...) {function}, broadcast. The functions have scipy.special's names: gammaln, digamma,
// polygamma, zeta, gammainc, gammaincc, betainc, ndtri, erfinv, and the Bessel functions i0, i0e, ..., y1.
extern const OpDef special;
}  // namespace op

Val special(std::string_view function, const Vals& arguments);

}  // namespace thaw::core
