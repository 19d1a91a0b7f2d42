#include "vision/decoding.h"

#include "base/convert.h"
#include "base/text.h"
#include "lower/detection.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/order.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "vision/recognise.h"

namespace thaw::core {
namespace {

using Form = Detector::Form;

constexpr int64_t kTableColumns = 7;

void require_fitting_anchors(const Detector& detector) {
  const AnchorSettings& anchors = detector.anchors;
  const int64_t per_cell = std::ssize(anchors.ratios) * std::ssize(anchors.scales);
  require(
      per_cell == detector.anchors_per_cell && std::ssize(anchors.sizes) == detector.levels,
      "the anchors do not fit the heads: the model has {} anchors a cell on {} levels, and {} {} a cell ({} "
      "ratios times {} scales) on {} levels; give the config.ini of its training to --anchors",
      detector.anchors_per_cell, detector.levels,
      detector.assumes_anchors ? "the defaults have" : "--anchors has", per_cell, anchors.ratios.size(),
      anchors.scales.size(), anchors.sizes.size());
}

// `images` and `maps` have their channels last, and only their sizes matter.
Vals decode_heads(const Detector& detector, Val regression, Val scores, Val images, const Vals& maps) {
  require_fitting_anchors(detector);
  const AnchorSettings& settings = detector.anchors;
  Vals anchors;
  for (size_t i = 0; i < maps.size(); ++i) {
    anchors.push_back(
        anchor_boxes(dim(maps[i], 1), dim(maps[i], 2),
                     {settings.sizes[i], settings.strides[i], settings.ratios, settings.scales}));
  }
  const Val boxes = decode_boxes(expand_dims(concat(anchors, 0), 0), cast(regression, DType::float32));
  return filter_detections(clip_boxes(boxes, images), cast(scores, DType::float32));
}

Val images_of(Builder& builder, const Detector& detector) {
  const Val images(builder, builder.graph().parameter(detector.input));
  return detector.is_channels_first ? to_channels_last(images, 4) : images;
}

void give_boxes(Entry& entry, Builder& builder, const Vals& detections, Detector& detector) {
  builder.set_results(detections);
  entry.output_names = {"boxes", "scores", "labels"};
  detector.form = Form::boxes;
  detector.boxes = 0;
  detector.scores = 1;
  detector.labels = 2;
}

Vals boxes_of_retinanet(Builder& builder, const Detector& detector) {
  const auto result = [&](size_t i) { return Val(builder, builder.graph().results().at(i)); };
  if (detector.form == Form::boxes) {
    return {result(detector.boxes), result(detector.scores), result(detector.labels.value_or(0))};
  }
  Vals maps;
  for (Value* map : retinanet_heads(builder.graph()).maps) maps.emplace_back(builder, map);
  return decode_heads(detector, result(detector.boxes), result(detector.scores), images_of(builder, detector),
                      maps);
}

// Packs the used ones of `rows` [n, 7] at the top, in their order, and marks where they end.
Val packed_table(Val rows, Val is_used) {
  Builder& builder = rows.builder();
  const Val flags = cast(is_used, DType::int32);
  const Val length = dim(rows, 0);
  const Val packed = gather(rows, top_k(flags, length)[1]);
  const Val used = reduce(Reduction::sum, flags, Ints{0});
  const Val position = expand_dims(range(length), 1);
  const Val end = builder.constant(Tensor::of<float>({kTableColumns}, {-1, 0, 0, 0, 0, 0, 0}));
  const Val table = select(less(position, used), packed, select(equal(position, used), end, 0));
  return expand_dims(expand_dims(table, 0), 0);
}

void give_table(Entry& entry, Builder& builder, Detector& detector) {
  const auto result = [&](size_t i) {
    return cast(Val(builder, entry.graph->results().at(i)), DType::float32);
  };
  const Val scores = result(detector.scores);
  const Val labels = detector.labels ? result(*detector.labels) : zeros_like(scores);
  Val boxes = result(detector.boxes);
  Val is_used = logical_and(greater_equal(labels, 0), greater(scores, 0));
  if (detector.form == Form::normalised_boxes) {
    boxes = gather(boxes, builder.ints({1, 0, 3, 2}), 2);
  } else {
    const Val images = images_of(builder, detector);
    boxes =
        boxes / cast(stack({dim(images, 2), dim(images, 1), dim(images, 2), dim(images, 1)}), DType::float32);
  }
  if (detector.count) {
    const Val position = cast(range(dim(scores, 1)), DType::float32);
    is_used = logical_and(is_used, less(position, reshape(result(*detector.count), Ints{-1, 1})));
  }
  const Val image =
      broadcast_to(expand_dims(cast(range(dim(scores, 0)), DType::float32), 1), shape_of(scores));
  const Val rows = concat({stack({image, labels, scores}, 2), boxes}, 2);
  builder.set_results({packed_table(reshape(rows, Ints{-1, kTableColumns}), reshape(is_used, Ints{-1}))});
  entry.output_names = {"detections"};
  detector.form = Form::table;
  detector.boxes = 0;
}

void read_anchors(const DetectionOptions& options, Detector& detector) {
  require(detector.form == Form::raw_heads,
          "--anchors is for a RetinaNet that ends at its raw heads, and this model decodes its own boxes; "
          "leave it out");
  detector.assumes_anchors = false;
  with_context([&] { return printable(options.anchors); },
               [&] {
                 detector.anchors = parse_anchor_settings(options.anchors_text);
                 require_fitting_anchors(detector);
               });
}

void append_result(Graph& graph, Val result) {
  std::vector<Value*> results = graph.results();
  results.push_back(result.value());
  graph.set_results(std::move(results));
}

}  // namespace

std::optional<Detector> apply_detection_options(Entry& entry, const DetectionOptions& options) {
  require(options.form.empty() || options.form == "boxes" || options.form == "table",
          "--detections takes boxes or table, not {}", quote(options.form));
  std::optional<Detector> detector = recognise_detector(entry);
  if (options.form.empty() && options.anchors.empty()) return detector;
  if (!detector || detector->form == Form::other) {
    fail(
        "--detections and --anchors need the outputs of a RetinaNet or of the Object Detection API, and "
        "these are "
        "neither; leave them out");
  }
  if (!options.anchors.empty()) read_anchors(options, *detector);
  if (options.form.empty()) return detector;
  if (detector->form == Form::table) {
    require(options.form == "table", "this model gives its detections as a table; leave out --detections");
    return detector;
  }

  Builder builder(*entry.graph);
  builder.sources = {"--detections"};
  if (detector->is_retinanet) give_boxes(entry, builder, boxes_of_retinanet(builder, *detector), *detector);
  require(
      detector->is_retinanet || options.form == "table",
      "--detections boxes is for a RetinaNet, and this model has its own boxes; use table, or leave it out");
  if (options.form == "table") give_table(entry, builder, *detector);
  return detector;
}

void append_best_score(Graph& graph) {
  Builder builder(graph);
  append_result(graph, reduce(Reduction::max, Val(builder, retinanet_heads(graph).scores), Ints{0, 1, 2}));
}

void HeadDecoder::append_map_sizes(Graph& graph, const Detector& heads) {
  Builder builder(graph);
  Vals sizes{slice_axis(shape_of(images_of(builder, heads)), 0, 1, 3)};
  for (Value* map : retinanet_heads(graph).maps)
    sizes.push_back(slice_axis(shape_of(Val(builder, map)), 0, 1, 3));
  append_result(graph, stack(sizes));
}

// The sizes arrive as the shapes of empty tensors, so that the anchors are folded once for each size.
Entry HeadDecoder::build(Detector& detector) {
  Entry entry{.graph = std::make_unique<Graph>()};
  Builder builder(*entry.graph);
  builder.sources = {"--detections"};
  const Val regression = builder.parameter({DType::float32, {kUnknown, kUnknown, 4}});
  const Val scores = builder.parameter({DType::float32, {kUnknown, kUnknown, detector.class_count}});
  const Type sized{DType::float32, {1, kUnknown, kUnknown, 0}};
  const Val images = builder.parameter(sized);
  Vals maps;
  while (std::ssize(maps) < detector.levels) maps.push_back(builder.parameter(sized));
  give_boxes(entry, builder, decode_heads(detector, regression, scores, images, maps), detector);
  return entry;
}

std::vector<Tensor> HeadDecoder::feeds(const Detector& heads, const std::vector<Tensor>& results) {
  std::vector<Tensor> feeds{convert(results.at(heads.boxes), DType::float32),
                            convert(results.at(heads.scores), DType::float32)};
  const Ints sizes = results.back().to_ints();
  for (size_t i = 0; i < sizes.size(); i += 2) {
    feeds.push_back(Tensor::allocate(DType::float32, {1, sizes[i], sizes[i + 1], 0}));
  }
  return feeds;
}

}  // namespace thaw::core
