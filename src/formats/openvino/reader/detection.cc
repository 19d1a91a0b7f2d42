// Ops that decode boxes, and choose among them.
#include <limits>

#include "formats/openvino/reader/operation.h"
#include "lower/suppression.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/scatter.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kTableColumns = 7;

// What a number passes if it reaches `threshold`, which is a float32 that is not negative.
Val just_below(Val threshold) { return select(greater(threshold, 0), threshold * (1 - 0x1p-24), -1); }

// `rows`, cut or padded to that many.
Val with_row_count(Val rows, Val count, double filler) {
  const Val none = count * 0;
  return pad_or_crop(rows, stack({none, none}), stack({count - length_of(rows, 0), none}),
                     rows.builder().number(filler, rows.dtype()));
}

// OpenVINO drops a box whose overlap reaches the threshold. Before opset 5 the result has a fixed size.
Vals suppress(N n) {
  const Val boxes = cast(n[0], DType::float32), scores = cast(n[1], DType::float32);
  const Val most = n.scalar(2, 0, DType::int64), sigma = n.scalar(5, 0, DType::float32);
  if (n.opset < 9 && !(sigma.known_value() && sigma.known_value()->to_number() == 0)) {
    refuse("Soft-NMS is supported from opset 9 on");
  }
  const bool is_centred = n.choice("box_encoding", "corner center") == "center";
  KeptBoxes kept = suppress_classes(
      boxes, scores,
      {most, just_below(n.scalar(3, 0, DType::float32)), n.scalar(4, 0, DType::float32), sigma, is_centred});
  const Val count = length_of(kept.rows, 0);
  if (n.flag("sort_result_descending", true)) {
    const Vals sorted = top_k(kept.scores, count);
    kept = {gather(kept.rows, sorted[1]), sorted[0]};
  }
  const DType dtype = n.dtype("output_type", DType::int64);
  if (n.opset >= 5) {
    const Val places = cast(slice_axis(kept.rows, 1, 0, 2), DType::float32);
    return {cast(kept.rows, dtype), concat({places, expand_dims(kept.scores, 1)}, 1),
            cast(stack({count}), dtype)};
  }
  const Val size = n.opset == 4 ? minimum(length_of(scores, 2), most) * length_between(scores, 0, 2)
                                : minimum(length_of(scores, 2), most * length_of(scores, 1));
  return {cast(with_row_count(kept.rows, size, -1), dtype)};
}

// The last layer of a single-shot detector. Its inputs are flat: offsets, scores, priors, and perhaps the
// scores and offsets of an earlier stage, as RefineDet has.
class DetectionTable {
 public:
  explicit DetectionTable(N n)
      : n_(n),
        images_(length_of(n[0], 0)),
        priors_(length_of(n[2], 2) / (n.flag("normalized") ? 4 : 5)),
        classes_(length_between(n[1], 1, kToEnd) / priors_),
        background_(n.integer("background_label_id", 0)),
        per_class_(n.integer("top_k", -1)) {
    const Ints kept = n.ints("keep_top_k");
    require(!kept.empty(), "its keep_top_k is missing");
    per_image_ = kept[0];
  }

  // Rows of image, label, score and corners, by image and label and then best first. A row of -1 and zeros
  // ends them.
  Val build() const {
    const Val boxes = decoded_boxes();
    const Vals best = top_k(candidate_scores(), per_class_ < 0 ? priors_ : minimum(priors_, per_class_), true,
                            DType::int64);
    const Val depth = length_of(best[0], 2);
    const Val own_class =
        n_.flag("share_location", true) ? zeros(stack({classes_}), DType::int64) : range(classes_);
    const Val first = (with_trailing_axes(range(images_), 2) * priors_ + best[1]) * length_of(boxes, 2);
    const Val candidates =
        gather(reshape(boxes, Ints{-1, 4}), reshape(first + expand_dims(own_class, 1), Ints{-1}));
    const Val places = best_of_each_image(survivors(candidates, best[0], depth), best[0]);

    const Val corners = gather(candidates, places);
    const Val labels = floor_mod(places / depth, classes_) - int64_t{n_.flag("decrease_label_id")};
    const Val facts = stack({cast(places / depth / classes_, DType::float32), cast(labels, DType::float32),
                             gather(reshape(best[0], Ints{-1}), places)},
                            1);
    const Val rows = concat({facts, n_.flag("clip_after_nms") ? clamp(corners, 0, 1) : corners}, 1);
    const Val end = n_.builder.constant(Tensor::of<float>({1, kTableColumns}, {-1, 0, 0, 0, 0, 0, 0}));
    const Val count = images_ * (per_image_ > 0   ? n_.index(per_image_)
                                 : per_class_ > 0 ? classes_ * per_class_
                                                  : classes_ * priors_);
    return reshape(with_row_count(concat({rows, end}, 0), count, 0),
                   stack({n_.index(1), n_.index(1), count, n_.index(kTableColumns)}));
  }

 private:
  Val by_prior(Val flat) const {
    return reshape(cast(flat, DType::float32), stack({images_, priors_, n_.index(-1)}));
  }

  Val decode(Val priors, Val variances, Val flat_offsets) const {
    Val offsets =
        reshape(cast(flat_offsets, DType::float32), stack({images_, priors_, n_.index(-1), n_.index(4)}));
    if (variances) offsets = offsets * variances;
    if (!n_.flag("normalized")) {
      const int64_t width = n_.integer("input_width", 1), height = n_.integer("input_height", 1);
      priors = priors / cast(n_.indices({width, height, width, height}), DType::float32);
    }
    Val boxes = priors + offsets;
    if (n_.choice("code_type", "caffe.priorboxparameter.corner caffe.priorboxparameter.center_size")
            .ends_with("size")) {
      const Vals ends = split(priors, 3, 2), moves = split(offsets, 3, 2);
      const Val sides = ends[1] - ends[0];
      const Val centre = moves[0] * sides + (ends[0] + ends[1]) / 2, reach = exp(moves[1]) * sides / 2;
      boxes = concat({centre - reach, centre + reach}, 3);
    }
    return n_.flag("clip_before_nms") ? clamp(boxes, 0, 1) : boxes;
  }

  // [images, priors, 1 or classes, 4]
  Val decoded_boxes() const {
    const Val given = cast(n_[2], DType::float32);
    const auto plane = [&](Val rows) {
      return reshape(rows, stack({length_of(given, 0), priors_, n_.index(1), n_.index(-1)}));
    };
    const Val priors = slice_axis(plane(index_axis(given, 1, 0)), 3, -4);
    Val variances;
    if (!n_.flag("variance_encoded_in_target"))
      variances = plane(gather(index_axis(given, 1, 1), range(priors_ * 4), 1));
    return decode(n_.optional(4) ? decode(priors, variances, n_[4]) : priors, variances, n_[0]);
  }

  // [images, classes, priors], with minus infinity for what cannot be chosen.
  Val candidate_scores() const {
    const Val threshold = n_.builder.number(n_.real("confidence_threshold", 0), DType::float32);
    Val scores = by_prior(n_[1]);
    if (n_.optional(3))
      scores = select(less(slice_axis(by_prior(n_[3]), 2, 1, 2), n_.real("objectness_score", 0)), 0, scores);
    scores = select(equal(range(classes_), background_), -kInfinity, scores);
    const Val is_candidate =
        n_.flag("decrease_label_id") ? is_best_of_prior(scores, threshold) : greater(scores, threshold);
    return transpose(select(is_candidate, scores, -kInfinity), Ints{0, 2, 1});
  }

  // As in MXNet, a prior counts only for its best class but the first, and top_k is for all classes together.
  Val is_best_of_prior(Val scores, Val threshold) const {
    const Vals best =
        top_k(select(equal(range(classes_), 0), -kInfinity, scores), n_.index(1), true, DType::int64);
    Val is_taken = greater_equal(best[0], threshold);
    if (per_class_ >= 0) {
      const Val order = top_k(squeeze(best[0], {2}), priors_, true, DType::int64)[1];
      const Val ranks = extremes(order, priors_, 1, false)[1];
      is_taken = logical_and(is_taken, less(expand_dims(ranks, 2), per_class_));
    }
    return logical_and(is_taken, equal(range(classes_), best[1]));
  }

  // Their rising places among the candidates. A box that is inside out overlaps nothing.
  Val survivors(Val candidates, Val scores, Val depth) const {
    const Vals ends = split(candidates, 1, 2);
    const Val groups = images_ * classes_;
    const Val boxes =
        reshape(concat({ends[0], maximum(ends[0], ends[1])}, 1), stack({groups, depth, n_.index(4)}));
    const auto real = [&](double number) { return n_.builder.number(number, DType::float32); };
    const Val rows = suppress_classes(boxes, reshape(scores, stack({groups, n_.index(1), depth})),
                                      {depth, real(n_.real("nms_threshold")), real(-kInfinity), real(0)})
                         .rows;
    return index_axis(rows, 1, 0) * depth + index_axis(rows, 1, 2);
  }

  Val best_of_each_image(Val places, Val scores) const {
    if (per_image_ < 0) return places;
    const Val all = reshape(scores, Ints{-1}), width = length_between(scores, 1, 3);
    const Val left = scatter_rows(Combine::replace, full_like(all, -kInfinity), places, gather(all, places));
    const Vals best =
        top_k(reshape(left, stack({images_, width})), minimum(width, per_image_), true, DType::int64);
    const Val chosen =
        gather_nd(best[1] + expand_dims(range(images_), 1) * width, nonzero(greater(best[0], -kInfinity)));
    return extremes(chosen, length_of(chosen, 0), 0, false)[0];
  }

  N n_;
  Val images_, priors_, classes_;  // how many there are
  int64_t background_, per_class_, per_image_;
};

// The channels hold, for each region, a box, a score that there is an object, and the scores of the classes.
Val yolo_regions(N n) {
  const Val x = n[0];
  const bool is_flat = n.flag("do_softmax", true);
  const int64_t regions = is_flat ? n.integer("num") : std::ssize(n.ints("mask"));
  const int64_t coordinates = n.integer("coords");
  const Val grouped =
      reshape(x, stack({length_of(x, 0), n.index(regions), n.index(-1), length_between(x, 2, 4)}));
  const Vals parts =
      split(grouped, 2, 4,
            stack({n.index(2), n.index(coordinates) - 2, n.index(1), n.index(n.integer("classes"))}));
  const Val classes = is_flat ? along_last_axis(parts[3], 2, &softmax) : sigmoid(parts[3]);
  const Val y = concat({sigmoid(parts[0]), parts[1], sigmoid(parts[2]), classes}, 2), dims = dims_of(x);
  if (!is_flat) return reshape(y, dims);
  const int first = positive_axis(x, n.integer("axis")), last = positive_axis(x, n.integer("end_axis"));
  return reshape(y, concat({slice_axis(dims, 0, 0, first), stack({length_between(x, first, last + 1)}),
                            slice_axis(dims, 0, last + 1)},
                           0));
}

constexpr OpRule kRules[] = {
    {"NonMaxSuppression", [](N n) { return suppress(n); }},
    {"DetectionOutput", [](N n) { return DetectionTable(n).build(); }},
    {"RegionYolo", [](N n) { return yolo_regions(n); }},
};

}  // namespace

OpRules detection_rules() { return kRules; }

}  // namespace thaw::core::openvino
