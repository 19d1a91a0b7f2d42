// Non-maximum suppression.
#include "formats/export/recipes.h"
#include "ops/nms.h"
#include "ops/order.h"

namespace thaw::core::exporting {
namespace {

// Below an overlap threshold of 0, the best box suppresses all others.
Val kept_boxes(Val boxes, Val scores, Val most, Val overlap, Val least_score) {
  // OpenVINO would divide by the number of boxes.
  if (std::ranges::count(scores.shape(), 0) > 0)
    return boxes.builder().constant(Tensor::zeros(DType::int64, {0, 3}));
  const Val limit = select(less(overlap, 0), minimum(as_long(most), 1), as_long(most));
  return build(select_boxes, {as_float(boxes), as_float(scores), limit, clamp(as_float(overlap), 0, 1),
                              as_float(least_score)});
}

Replacement expand_nms(const Site& s) {
  if (s.attrs.flag("overlaps")) refuse("it takes a matrix of overlaps");
  if (!s[5].known_value() || s[5].known_value()->to_number() != 0) refuse("it may be Soft-NMS");
  const Val boxes = expand_dims(with_shape(s[0], {kUnknown, 4}), 0);
  Val indices = index_axis(kept_boxes(boxes, reshaped(s[1], {1, 1, length(s[1])}), s[2], s[3], s[4]), 1, 2);
  Val scores = gather(s[1], indices);
  const Val count = length(indices);
  if (s.attrs.flag("pad")) {
    indices = pad_axis(indices, 0, 0, as_long(s[2]) - count);
    scores = pad_axis(with_shape(scores, Shape::of_rank(1)), 0, 0, as_long(s[2]) - count);
  }
  return Vals{cast(indices, DType::int32), scores, cast(count, DType::int32)};
}

// The scores [batch, classes * n] of the boxes that each class keeps, and minus infinity for the others.
Val kept_scores(const Site& s, Val boxes, Val scores) {
  const Val batch = length(scores), classes = length(scores, 1), count = length(scores, 2);
  Val kept;
  if (boxes.shape()[1] == 1) {
    kept = kept_boxes(squeeze(boxes, {1}), scores, s[2], s[4], s[5]);
    kept = (index_axis(kept, 1, 0) * classes + index_axis(kept, 1, 1)) * count + index_axis(kept, 1, 2);
  } else {
    const Val own = broadcast_to(boxes, longs(s.builder, {dims(scores), 4}));
    kept = kept_boxes(reshaped(own, {batch * classes, count, 4}),
                      reshaped(scores, {batch * classes, 1, count}), s[2], s[4], s[5]);
    kept = index_axis(kept, 1, 0) * count + index_axis(kept, 1, 2);
  }
  const Val all = flat(scores);
  return reshaped(scatter_rows(Combine::replace, full_like(all, -kInfinity), kept, gather(all, kept)),
                  {batch, classes * count});
}

Replacement expand_combined_nms(const Site& s) {
  const Val boxes = transpose(s[0], {0, 2, 1, 3}), scores = transpose(s[1], {0, 2, 1});
  const Val classes = length(scores, 1), count = length(scores, 2);
  Val most = as_long(s[3]);
  if (s.attrs.flag("pad_per_class")) most = minimum(most, as_long(s[2]) * classes);
  const Val candidates =
      pad_axis(kept_scores(s, boxes, scores), 1, 0, most, lowest(s.builder, DType::float32));
  const Vals best = top_k(candidates, most, true, DType::int64);
  const Val is_kept = greater(best[0], -kInfinity);
  const Val box_count = length(boxes, 1) * count;
  const Val rows = pad_axis(reshaped(boxes, {length(scores), box_count, 4}), 1, 0, 1);
  Val corners = gather(rows, select(is_kept, floor_mod(best[1], maximum(box_count, 1)), box_count), 1, 1);
  if (s.attrs.flag("clip_boxes")) corners = clamp(corners, 0, 1);
  return Vals{corners, select(is_kept, best[0], 0), select(is_kept, as_float(best[1] / maximum(count, 1)), 0),
              reduce(Reduction::sum, cast(is_kept, DType::int32), Ints{1})};
}

}  // namespace

Rules box_rules() {
  return {{"expand_nms", &op::nms, expanding<expand_nms>},
          {"expand_combined_nms", &op::combined_nms, expanding<expand_combined_nms>}};
}

}  // namespace thaw::core::exporting
