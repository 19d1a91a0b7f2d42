#include "lower/recipes.h"

#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {

Val softsign(Val x) { return x / (abs(x) + 1); }

Val grouped_filter(Val depthwise, int spatial_rank) {
  const Val filter = ensure_shape(depthwise, Shape::of_rank(spatial_rank + 2));
  Vals shape(spatial_rank);
  for (int axis = 0; axis < spatial_rank; ++axis) shape[axis] = dim(filter, axis);
  shape.push_back(filter.builder().number(1, DType::int32));
  shape.push_back(dim(filter, -2) * dim(filter, -1));
  return reshape(filter, stack(shape));
}

Val with_one_batch_axis(Val x, int64_t kept, FunctionRef<Val(Val)> work) {
  if (x.shape().rank() == kept + 1) return work(x);
  const Val shape = shape_of(x);
  const Val y = work(reshape(x, concat({x.builder().ints({-1}), slice_axis(shape, 0, -kept)}, 0)));
  return reshape(y, concat({slice_axis(shape, 0, 0, -kept), slice_axis(shape_of(y), 0, 1)}, 0));
}

Moments moments(Val x, const Ints& axes, bool keep_dims) {
  const Val mean = reduce(Reduction::mean, x, axes, true);
  return {keep_dims ? mean : squeeze(mean, axes), reduce(Reduction::mean, square(x - mean), axes, keep_dims)};
}

Val standardize(Val x, const Moments& moments, double epsilon, Val scale, Val offset) {
  const Val inverse = rsqrt(moments.variance + epsilon);
  const Val factor = scale ? scale * inverse : inverse;
  const Val scaled = (x - moments.mean) * factor;
  return offset ? scaled + offset : scaled;
}

Val unit_length(Val x, const Ints& axes, double least_square) {
  return x * rsqrt(maximum(reduce(Reduction::sum, square(x), axes, true), least_square));
}

Val resize_images(Val x, Val size, std::string_view method, bool antialias) {
  const bool is_polynomial = method == "bilinear" || method == "bicubic";
  if (method == "nearest" || method == "area" || (is_polynomial && !antialias))
    return resize(x, size, method, false, method != "area");
  const std::string kernel(!is_polynomial ? method : method == "bilinear" ? "triangle" : "keyscubic");
  const Val scale = cast(size, DType::float32) / cast(slice_axis(shape_of(x), 0, 1, 3), DType::float32);
  return build(op::scale_and_translate, {x, size, scale, zeros_like(scale)},
               {{"kernel", kernel}, {"antialias", antialias}});
}

}  // namespace thaw::core
