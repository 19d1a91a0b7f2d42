#pragma once

#include "ops/reduce.h"

// Array operations as numpy and the exchange formats define them: an axis or an index may count from the end,
// and sizes are int64.

namespace thaw::core {

// Refuses a tensor whose rank is not known before the run.
int known_rank(Val x);
// `axis` counted from the start, which needs the rank only if it is negative.
int positive_axis(Val x, int64_t axis);
// The numbers from `first` up to `last`.
Ints axes_between(int64_t first, int64_t last);

Val dims_of(Val x);
Val length_of(Val x, int64_t axis);
// The product of the dimensions from `first` up to `last`.
Val length_between(Val x, int64_t first, int64_t last);
// A tensor of one element, without its axes.
Val as_scalar(Val x);
// `x` with `count` more axes of size 1 after its own.
Val with_trailing_axes(Val x, int64_t count);
Val move_axis(Val x, int64_t from, int64_t to);
// Calls `work` with `axis` last, and puts that axis of its result back.
Val along_last_axis(Val x, int64_t axis, FunctionRef<Val(Val)> work);

// A 0 in `shape` stands for the dimension that `x` has there.
Val reshape_keeping_zeros(Val x, Val shape);
// With dimensions of 1 at these axes of the result, and without those at these axes of `x`.
Val insert_axes(Val x, Val axes);
Val remove_axes(Val x, Val axes);
// x[begin:end:step] along each of `axes`. Unless they are set, those are the first ones, and the steps are 1.
Val slice_axes(Val x, Val begins, Val ends, Val axes = {}, Val steps = {});
// `before` and `after` have an entry for each axis, and a negative one crops. The mode is "constant",
// "reflect", "symmetric", "edge" or "wrap".
Val pad_or_crop(Val x, Val before, Val after, Val value = {}, std::string_view mode = "constant");

// `indices` with `length` added to those that are negative.
Val wrap_negative(Val indices, Val length);
// The position of each element of `x` along `axis`, in a shape that broadcasts against `x`.
Val positions_along(Val x, int axis);
// For gather_nd and scatter: each index on `axis` of `x`, with the index's own position on the other axes.
Val element_coordinates(Val x, Val indices, int64_t axis);

// The `k` largest or smallest values along `axis` in that order, and their int64 indices; the first of equals
// comes first.
Vals extremes(Val x, Val k, int64_t axis, bool largest);
// A vector counts as a row on the left, and as a column on the right.
Val matmul_with_vectors(Val a, Val b);

}  // namespace thaw::core
