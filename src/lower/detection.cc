#include "lower/detection.h"

#include <cmath>

#include "lower/axes.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/nms.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

constexpr double kNoScore = -std::numeric_limits<double>::infinity();
constexpr int64_t kMostDetections = 1 << 20;
constexpr size_t kMostAnchorsInCell = 1 << 12;

// Centred on the origin.
Tensor cell_anchors(const AnchorLevel& level) {
  require(level.ratios.size() * level.scales.size() <= kMostAnchorsInCell,
          "a cell can have at most {} anchors", kMostAnchorsInCell);
  std::vector<float> edges;
  for (const double ratio : level.ratios) {
    for (const double scale : level.scales) {
      const double side = level.size * scale;
      const double width = std::sqrt(side * side / ratio);
      for (const double edge : {-width, -width * ratio, width, width * ratio})
        edges.push_back(static_cast<float>(edge / 2));
    }
  }
  return Tensor::of({std::ssize(edges) / 4, 4}, edges);
}

Val for_each_edge(Val like, const std::vector<double>& values) {
  require(values.size() == 4, "a box has 4 edges, but {} numbers are given for them", values.size());
  return cast(like.builder().constant(Tensor::of({4}, values)), like.dtype());
}

// Stacks `row(i)`, whose results have `types`, for each int32 i below `count`.
Vals stack_rows(Val count, const std::vector<Type>& types, FunctionRef<Vals(Val)> row) {
  Builder& builder = count.builder();
  Vals initial;
  for (const Type& type : types)
    initial.push_back(list_new(type.dtype, count, element_shape(builder, type.shape)));
  initial.push_back(builder.number(0, DType::int32));
  const auto step = [&](const Vals& carried) {
    Vals next = row(carried.back());
    for (size_t i = 0; i < types.size(); ++i) next[i] = list_set(carried[i], carried.back(), next[i]);
    next.push_back(carried.back() + 1);
    return next;
  };
  Vals lists =
      while_loop(builder, initial, [&](const Vals& carried) { return less(carried.back(), count); }, step);
  lists.pop_back();
  const int64_t length = count.known_value() ? count.known_value()->to_int() : kUnknown;
  for (size_t i = 0; i < types.size(); ++i)
    lists[i] = list_stack(lists[i], types[i].dtype, element_shape(builder, types[i].shape), length);
  return lists;
}

// The indices and the scores of the best `filter.most` boxes of one class, filled up with kNoScore.
Vals best_of_class(Val boxes, Val scores, const DetectionFilter& filter) {
  Builder& builder = boxes.builder();
  const Val most = builder.number(static_cast<double>(filter.most), DType::int32);
  const auto real = [&](double value) { return builder.number(value, scores.dtype()); };
  if (!filter.suppresses) {
    const Val passed = select(greater(scores, filter.score_threshold), scores, kNoScore);
    const Vals best = top_k(pad(passed, {0, filter.most}, real(kNoScore)), most);
    return {select(greater(best[0], kNoScore), best[1], 0), best[0]};
  }
  const Vals kept = builder.add_all(
      op::nms, {boxes, scores, most, real(filter.overlap_threshold), real(filter.score_threshold), real(0)},
      {{"overlaps", false}, {"pad", true}});
  return {kept[0], select(less(range(most), kept[2]), kept[1], kNoScore)};
}

// The indices, scores and labels of one image's detections.
Vals best_of_image(Val boxes, Val scores, const DetectionFilter& filter) {
  Builder& builder = boxes.builder();
  if (!filter.is_per_class) {
    const Vals best = best_of_class(boxes, reduce(Reduction::max, scores, Ints{1}), filter);
    const Val labels = arg_reduce(Reduction::max, scores, builder.number(1, DType::int32), DType::int32);
    return {best[0], best[1], gather(labels, best[0])};
  }
  const Val by_class = transpose(scores, {1, 0});
  const Vals found =
      stack_rows(dim(scores, 1), {{DType::int32, {filter.most}}, {scores.dtype(), {filter.most}}},
                 [&](Val label) { return best_of_class(boxes, gather(by_class, label), filter); });
  const Vals best =
      top_k(reshape(found[1], Ints{-1}), builder.number(static_cast<double>(filter.most), DType::int32));
  return {gather(reshape(found[0], Ints{-1}), best[1]), best[0], best[1] / filter.most};
}

}  // namespace

Val anchor_boxes(Val height, Val width, const AnchorLevel& level) {
  Builder& builder = height.builder();
  // The centres along one axis, at the two edges that it moves.
  const auto centres = [&](Val count, const Ints& shape, const std::vector<double>& edges) {
    const Val places = (cast(range(count), DType::float32) + 0.5) * level.stride;
    return reshape(places, shape) * for_each_edge(places, edges);
  };
  const Val cells =
      centres(height, {-1, 1, 1, 1}, {0, 1, 0, 1}) + centres(width, {1, -1, 1, 1}, {1, 0, 1, 0});
  return reshape(cells + builder.constant(cell_anchors(level)), Ints{-1, 4});
}

Val decode_boxes(Val anchors, Val deltas, const BoxCoding& coding) {
  const Val sides = slice_axis(anchors, -1, 2, 4) - slice_axis(anchors, -1, 0, 2);
  const Val moves = deltas * for_each_edge(deltas, coding.deviation) + for_each_edge(deltas, coding.mean);
  return anchors + moves * concat({sides, sides}, -1);
}

Val clip_boxes(Val boxes, Val images, int64_t margin) {
  const Val limits = stack({dim(images, 2), dim(images, 1), dim(images, 2), dim(images, 1)}) - margin;
  return clamp(boxes, 0, cast(limits, boxes.dtype()));
}

Vals filter_detections(Val boxes, Val scores, const DetectionFilter& filter, const Vals& others) {
  require(filter.most > 0 && filter.most <= kMostDetections,
          "the number of detections should be from 1 to {}, and is {}", kMostDetections, filter.most);
  boxes = ensure_shape(boxes, {kUnknown, kUnknown, 4});
  scores = ensure_shape(scores, Shape::of_rank(3));
  const Type indices{DType::int32, {filter.most}};
  const Vals best = stack_rows(
      dim(scores, 0), {indices, {scores.dtype(), indices.shape}, indices},
      [&](Val image) { return best_of_image(gather(boxes, image), gather(scores, image), filter); });
  const Val is_used = greater(best[1], kNoScore);
  Vals results = {gather(boxes, best[0], 1, 1), best[1], best[2]};
  for (const Val other : others) results.push_back(gather(other, best[0], 1, 1));
  for (Val& result : results) result = select(extend_to_rank(is_used, rank_of(result)), result, -1);
  return results;
}

}  // namespace thaw::core
