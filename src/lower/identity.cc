// Ops that hand on what they are given, or a constant.
#include "lower/families.h"

namespace thaw::core {
namespace {

// The branch that a function with one for each kind of device has for the CPU; else its default, the last.
Val device_index(Call& c) {
  const auto devices = c.attrs.get_or("device_names", Strings{});
  return c.builder.constant(
      Tensor::scalar(static_cast<int32_t>(std::ranges::find(devices, "CPU") - devices.begin())));
}

// What one branch gives in the place of a value that only the other has, for its gradient.
Val fake_param(Call& c) {
  Shape shape = c.attrs.get<Shape>("shape");
  if (!shape.has_rank()) shape = Shape{};
  for (int axis = 0; axis < shape.rank(); ++axis) shape.set(axis, std::max<int64_t>(shape[axis], 0));
  return c.builder.constant(Tensor::zeros(c.attrs.dtype("dtype"), shape));
}

constexpr Lowering kLowerings[] = {
    {"Const HostConst", [](Call& c) { return c.builder.constant(c.attrs.get<Tensor>("value")); }},
    {"Identity RefIdentity StopGradient PreventGradient GuaranteeConst Copy CopyHost DebugGradientIdentity",
     [](Call& c) { return c[0]; }},
    {"IdentityN", [](Call& c) { return c.inputs; }},
    {"DeviceIndex", [](Call& c) { return device_index(c); }},
    {"FakeParam", [](Call& c) { return fake_param(c); }},
    {"NoOp", [](Call&) { return Vals{}; }},
};

}  // namespace

Family identity_lowerings() { return kLowerings; }

}  // namespace thaw::core
