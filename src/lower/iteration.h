#pragma once

#include "ir/builder.h"

// The loop of the exchange formats: a count, a condition, carried values, and results that are collected.

namespace thaw::core {

struct LoopStep {
  Val goes_on;  // a bool scalar; unset for true
  Vals carried;
  Vals collected;
};

struct Iterated {
  Vals carried;
  Vals lists;  // of what each step gave to be collected
  Val steps;   // how many there were; a constant where that is sure
};

// Calls `step` with the int64 index from 0 on, while that is below `count` and the last step said to go on.
// Either of `count` and `starts`, the condition for the first step, may be unset. The carried values may
// change their dimensions. `step` may be called more than once, to find the types that they keep.
Iterated iterate(Builder& builder, Val count, Val starts, const Vals& initial,
                 FunctionRef<LoopStep(Val index, const Vals& carried)> step);

// The type of the tensors in a list. Refuses a list of which that is not known.
const Type& element_type(Val list);
// The tensors of a list of that length along a new first axis. If there are none, what is not known of their
// dimensions is 0.
Val stack_all(Val list, Val length);
// The same along their own first axis; there must be at least one.
Val concat_all(Val list);

}  // namespace thaw::core
