#pragma once

#include "ir/builder.h"

namespace thaw::core {

// Runs `step` for each index from `first` up to `last`, on the values that the step before gave. They must
// keep their shapes.
Vals for_range(Val first, Val last, Vals values, FunctionRef<Vals(Val index, const Vals& values)> step);

// A list to push tensors of any shape to.
Val empty_list(Builder& builder, DType dtype);
// A list of that one tensor, which a list of lists can hold; and the tensor again.
Val boxed(Val tensor);
Val unboxed(Val box, DType dtype);

}  // namespace thaw::core
