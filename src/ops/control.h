#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (bool scalar) -> the results of region 0 if true, else of region 1.
extern const OpDef if_else;
// (integer scalar) -> the results of that region; of the last one when it is out of range.
extern const OpDef select_case;
// (initial values) -> final values. Both regions take the current values: region 0 yields whether to go on,
// and region 1 the next values, whose shapes may differ.
extern const OpDef while_loop;
}  // namespace op

Vals if_else(Val condition, FunctionRef<Vals()> then_branch, FunctionRef<Vals()> else_branch);
Vals select_case(Val index, int count, FunctionRef<Vals(int)> branch);
// The region of an If or a Case that `selector` picks.
size_t branch_index(const Node& node, const Tensor& selector);

// The regions are built for `types`, which must hold on every step; by default only the dtypes are assumed.
Vals while_loop(Builder& builder, const Vals& initial, FunctionRef<Val(const Vals&)> condition,
                FunctionRef<Vals(const Vals&)> body, std::vector<Type> types = {});

}  // namespace thaw::core
