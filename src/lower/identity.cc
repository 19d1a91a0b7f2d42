// Ops that hand on what they are given.
#include "lower/families.h"

namespace thaw::core {
namespace {

constexpr Lowering kLowerings[] = {
    {"Const HostConst", [](Call& c) { return c.builder.constant(c.attrs.get<Tensor>("value")); }},
    {"Identity RefIdentity StopGradient PreventGradient GuaranteeConst", [](Call& c) { return c[0]; }},
    {"IdentityN", [](Call& c) { return c.inputs; }},
    {"NoOp", [](Call&) { return Vals{}; }},
};

}  // namespace

Family identity_lowerings() { return kLowerings; }

}  // namespace thaw::core
