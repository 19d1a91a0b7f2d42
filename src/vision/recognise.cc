#include "vision/recognise.h"

#include "ops/conv.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/nms.h"
#include "ops/pad.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "rewrite/match.h"

namespace thaw::core {
namespace {

constexpr size_t kFewestLevels = 2;

// One level of a head: a convolution whose cells become rows.
struct Level {
  Value* map;
  const Value* filter;
  bool has_sigmoid;
};

struct Head {
  Value* rows;
  std::vector<Level> levels;
  bool has_sigmoid;

  int64_t row_length() const { return rows->type.shape[-1]; }
  int64_t channels() const { return levels[0].filter->type.shape[-1]; }
};

// The input of a node that only moves values, or adds a bias to them.
Value* before_layout_or_bias(const Node& node) {
  if (node.op().is_view || node.is(op::transpose)) return node.input(0);
  if (!is_binary(&node, Binary::add)) return nullptr;
  return node.input(node.input(0)->type.known_value() ? 1 : 0);
}

std::optional<Level> find_level(Value* rows) {
  Level level{};
  for (Value* value = rows; value && value->producer();) {
    const Node& node = *value->producer();
    if (!level.map && value->type.shape.rank() == 4) level.map = value;
    if (node.is(op::conv)) {
      level.filter = node.input(1);
      // A head that ends in a separable convolution is an EfficientDet's, whose boxes are coded otherwise.
      return level.map && level.filter->type.shape[0] > 1 ? std::optional(level) : std::nullopt;
    }
    const bool is_sigmoid = is_unary(&node, Unary::sigmoid);
    level.has_sigmoid |= is_sigmoid;
    value = is_sigmoid ? node.input(0) : before_layout_or_bias(node);
  }
  return std::nullopt;
}

bool share_weights(const Level& a, const Level& b) {
  const Tensor* first = a.filter->type.known_value();
  const Tensor* second = b.filter->type.known_value();
  return a.filter == b.filter || (first && second && identical(*first, *second));
}

// Sharing the weights is what sets a RetinaNet's head apart from an SSD's.
std::optional<Head> find_head(const Node& node) {
  if (!node.is(op::concat) || node.inputs().size() < kFewestLevels) return std::nullopt;
  const Shape& shape = node.output()->type.shape;
  if (shape.rank() != 3 || shape[-1] <= 0 || shape.normalize_axis(node.attrs().integer("axis")) != 1) {
    return std::nullopt;
  }
  Head head{node.output()};
  for (Value* part : node.inputs()) {
    const std::optional<Level> level = find_level(part);
    if (!level || (!head.levels.empty() && !share_weights(head.levels[0], *level))) return std::nullopt;
    head.levels.push_back(*level);
  }
  head.has_sigmoid = std::ranges::all_of(head.levels, &Level::has_sigmoid);
  return head.channels() > 0 ? std::optional(head) : std::nullopt;
}

std::optional<RetinaNetHeads> find_retinanet_heads(const Graph& graph) {
  std::optional<Head> regression;
  std::optional<Head> classes;
  for (const Node& node : graph.nodes()) {
    std::optional<Head> head = find_head(node);
    if (!head) continue;
    if (head->has_sigmoid && !classes) classes = head;
    if (!head->has_sigmoid && head->row_length() == 4 && !regression) regression = head;
  }
  if (!regression || !classes || regression->levels.size() != classes->levels.size()) return std::nullopt;
  RetinaNetHeads heads{
      regression->rows, classes->rows, {}, regression->channels() / 4, classes->row_length()};
  if (classes->channels() != heads.anchors_per_cell * heads.class_count) return std::nullopt;
  for (const Level& level : regression->levels) heads.maps.push_back(level.map);
  return heads;
}

bool is_depthwise(const Node& node) {
  return node.is(op::conv) && node.input(1)->type.shape[-2] == 1 && node.input(0)->type.shape[-1] > 1;
}

// A DenseNet appends to a feature map what it has computed from that very map.
bool is_dense_link(const Node& node) {
  return node.is(op::concat) && node.inputs().size() == 2 && node.output()->type.shape.rank() == 4 &&
         node.input(0)->users().size() > 1;
}

// An EfficientNet has depthwise convolutions too, but gates its feature maps.
bool is_gate(const Node& node) {
  return is_unary(&node, Unary::sigmoid) && node.output()->type.shape.rank() == 4;
}

// The backbones that keras-retinanet feeds from -1 to 1; empty for any other.
std::string_view find_backbone_of_tf_recipe(const Graph& graph) {
  const auto count = [&](bool (*matches)(const Node&)) {
    return std::ranges::count_if(graph.nodes(), matches);
  };
  if (count(is_depthwise) > 0 && count(is_gate) == 0) return "MobileNet";
  return count(is_dense_link) > 1 ? "DenseNet" : "";
}

// The recipe of a graph that does arithmetic on its picture first is that graph's own affair.
bool is_convolved_as_fed(const Graph& graph, const Value* picture) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    if (!node.is(op::conv)) return false;
    const Value* value = node.input(0);
    while (value->produced_by(op::pad) || value->produced_by(op::transpose) ||
           value->produced_by(op::ensure_shape) || value->produced_by(op::quantize) ||
           value->produced_by(op::dequantize)) {
      value = value->producer()->input(0);
    }
    return value == picture;
  });
}

template <typename Values, typename Matches>
std::optional<size_t> position_of(const Values& values, const Matches& matches) {
  const auto found = std::ranges::find_if(values, matches);
  return found == values.end() ? std::nullopt : std::optional<size_t>(found - values.begin());
}

void find_picture_input(const Graph& graph, Detector& detector) {
  detector.input = position_of(graph.parameters(), [](const auto& parameter) {
                     const Type& type = parameter->type;
                     return type.dtype == DType::string || !type.shape.has_rank() || type.shape.rank() >= 3;
                   }).value_or(0);
  const Shape& shape = graph.parameter(detector.input)->type.shape;
  detector.is_channels_first = shape.rank() >= 3 && shape[-3] == 3 && shape[-1] != 3;
}

void find_retinanet_outputs(const std::vector<Value*>& results, const RetinaNetHeads& heads,
                            Detector& detector) {
  const auto of_type = [&](bool (*is_kind)(DType), const Shape& shape) {
    return position_of(results, [&](const Value* result) {
      const Type& type = result->type;
      return is_kind(type.dtype) && type.shape.has_rank() && compatible(type.shape, shape);
    });
  };
  std::optional<size_t> boxes = position_of(results, [&](const Value* v) { return v == heads.regression; });
  std::optional<size_t> scores = position_of(results, [&](const Value* v) { return v == heads.scores; });
  if (boxes && scores) {
    detector.form = Detector::Form::raw_heads;
    detector.assumes_anchors = true;
  } else {
    boxes = of_type(is_float, {kUnknown, kUnknown, 4});
    scores = of_type(is_float, Shape::of_rank(2));
    detector.labels = of_type(is_integer, Shape::of_rank(2));
    if (boxes && scores && detector.labels) detector.form = Detector::Form::boxes;
  }
  detector.boxes = boxes.value_or(0);
  detector.scores = scores.value_or(0);
}

std::optional<Detector> recognise_retinanet(const Graph& graph) {
  const std::optional<RetinaNetHeads> heads = find_retinanet_heads(graph);
  if (!heads) return std::nullopt;
  const std::string_view backbone = find_backbone_of_tf_recipe(graph);
  Detector detector{
      .description = backbone.empty() ? "RetinaNet" : fmt::format("RetinaNet on a {}", backbone),
      .is_retinanet = true,
      .class_count = heads->class_count,
      .levels = std::ssize(heads->maps),
      .anchors_per_cell = heads->anchors_per_cell};
  find_picture_input(graph, detector);
  if (is_convolved_as_fed(graph, graph.parameter(detector.input))) {
    detector.preprocess = backbone.empty() ? "caffe" : "tf";
  }
  find_retinanet_outputs(graph.results(), *heads, detector);
  return detector;
}

std::optional<Detector> recognise_detection_api(const Entry& entry) {
  const auto output = [&](std::string_view wanted) {
    return position_of(entry.output_names,
                       [&](std::string_view name) { return name.substr(name.rfind('/') + 1) == wanted; });
  };
  const std::optional<size_t> boxes = output("detection_boxes");
  const std::optional<size_t> scores = output("detection_scores");
  const auto fits = [&](size_t position, const Shape& shape) {
    const Type& type = entry.graph->results().at(position)->type;
    return is_float(type.dtype) && compatible(type.shape, shape);
  };
  if (!boxes || !scores || !fits(*boxes, {kUnknown, kUnknown, 4}) || !fits(*scores, Shape::of_rank(2))) {
    return std::nullopt;
  }
  const std::optional<size_t> labels = output("detection_classes");
  Detector detector{.description = "detector of the Object Detection API",
                    .has_background_class = labels.has_value(),
                    .form = Detector::Form::normalised_boxes,
                    .boxes = *boxes,
                    .scores = *scores,
                    .labels = labels,
                    .count = output("num_detections")};
  find_picture_input(*entry.graph, detector);
  return detector;
}

// As OpenVINO's DetectionOutput and `--detections table` give it. `detector` is what else is known.
std::optional<Detector> with_table(const Graph& graph, std::optional<Detector> detector) {
  if (graph.results().size() != 1) return detector;
  const Type& type = graph.results()[0]->type;
  const bool is_table = type.dtype == DType::float32 && type.shape.rank() == 4 &&
                        type.shape.slice(0, 2) == Shape{1, 1} && type.shape[3] == 7;
  bool suppresses = false;
  if (is_table) graph.walk([&](const Node& node) { suppresses |= node.is(op::nms); });
  if (!suppresses) return detector;
  if (!detector)
    find_picture_input(graph, detector.emplace(Detector{.description = "detector with a table"}));
  detector->form = Detector::Form::table;
  return detector;
}

}  // namespace

RetinaNetHeads retinanet_heads(const Graph& graph) {
  std::optional<RetinaNetHeads> heads = find_retinanet_heads(graph);
  if (!heads) panic("the graph has lost its RetinaNet's heads");
  return std::move(*heads);
}

std::optional<Detector> recognise_detector(const Entry& entry) {
  if (entry.graph->parameters().empty()) return std::nullopt;
  // The API has RetinaNets of its own, which follow none of keras-retinanet's conventions.
  std::optional<Detector> detector = recognise_detection_api(entry);
  const std::optional<Detector> retinanet = recognise_retinanet(*entry.graph);
  const bool is_renamed =
      retinanet && retinanet->form == Detector::Form::boxes && !retinanet->preprocess.empty();
  return detector && !is_renamed ? detector : with_table(*entry.graph, retinanet);
}

}  // namespace thaw::core
