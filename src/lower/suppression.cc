#include "lower/suppression.h"

#include "lower/arrays.h"
#include "lower/iteration.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/nms.h"
#include "ops/shape.h"

namespace thaw::core {

KeptBoxes suppress_classes(Val boxes, Val scores, const Suppression& how) {
  Builder& builder = boxes.builder();
  boxes = ensure_shape(boxes, {kUnknown, kUnknown, 4});
  scores = ensure_shape(scores, Shape::of_rank(3));
  if (how.is_centred) {
    const Vals halves = split(boxes, 2, 2);
    boxes = concat({halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}, 2);
  }
  const Val most = minimum(maximum(how.most, 0), length_of(boxes, 1));
  const Val classes = length_of(scores, 1);
  const auto suppress = [&](Val i) {
    const Val place = stack({i / classes, floor_mod(i, classes)});
    const Vals kept = builder.add_all(
        op::nms,
        {gather(boxes, i / classes), gather_nd(scores, place), most, how.overlap, how.least_score, how.sigma},
        {{"overlaps", false}, {"pad", false}});
    const Val places = broadcast_to(place, stack({length_of(kept[0], 0), builder.number(2, DType::int64)}));
    return Vals{concat({places, expand_dims(cast(kept[0], DType::int64), 1)}, 1), kept[1]};
  };
  if (scores.shape()[0] == 1 && scores.shape()[1] == 1) {
    const Vals only = suppress(builder.number(0, DType::int64));
    return {only[0], only[1]};
  }
  const Iterated done = iterate(builder, length_of(scores, 0) * classes, {}, {},
                                [&](Val i, const Vals&) { return LoopStep{.collected = suppress(i)}; });
  const auto joined = [&](Val list, DType dtype, const Shape& row) {
    const Val none = builder.constant(Tensor::zeros(dtype, Shape{0} + row));
    return ensure_shape(concat_all(list_push(list, none)), Shape{kUnknown} + row);
  };
  return {joined(done.lists[0], DType::int64, {3}), joined(done.lists[1], scores.dtype(), {})};
}

}  // namespace thaw::core
