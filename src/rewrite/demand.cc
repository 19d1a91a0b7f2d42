// Computes only what the candidates' rows need: a pick moves up through the decoding of boxes and the sigmoid
// of scores, and the convolutions that nothing but a pick reads then leave out the pixels that it does not.
#include "ops/candidates.h"
#include "ops/fused.h"
#include "ops/window.h"
#include "rewrite/match.h"
#include "rewrite/row_flow.h"
#include "rewrite/rules.h"

namespace thaw::core {
namespace {

// Further up, the pixels that are needed cover most of a map.
constexpr size_t kMostLayers = 8;
constexpr size_t kMostViews = 4;

Replacement pick_earlier(Node& node, Builder& builder) {
  const Rows rows{node.input(1), static_cast<int>(node.attrs().integer("axis"))};
  if (node.inputs().size() != 2 || rows.count() <= 1 || !RowPicker::can_pass(rows)) return {};
  return RowPicker(builder, node.input(0), RowPicker::Depth::all_the_way).pick(rows);
}

// A FusedConv that only `user` reads, and whose output has the pixels of its input.
const Node* private_layer(const Value* map, const Node& user) {
  const Node* node = private_producer(map, user, op::fused_conv);
  if (!node || node->inputs().size() != Demand::kRowsOperand) return nullptr;  // it has a residual
  const Shape& from = node->input(0)->type.shape;
  const Shape& to = map->type.shape;
  const Tensor* filter = node->input(1)->constant();
  const bool suits = to.rank() == 4 && to.size() > 0 && from.size() > 0 &&
                     from.slice(0, 3) == to.slice(0, 3) && filter && filter->dtype() == DType::float32 &&
                     filter->dim(2) == from[3] && Window::of(node->attrs()).strides == Ints{1, 1};
  return suits ? node : nullptr;
}

// What a layer needs of its input, to meet a demand for its output.
Demand demand_before(const Node& layer, Demand demand) {
  const Window window = Window::of(layer.attrs());
  for (int i = 0; i < window.rank(); ++i) {
    const WindowAxis axis =
        window.resolve(i, layer.input(0)->type.shape[i + 1], layer.input(1)->type.shape[i]);
    demand.reach_before[i] += axis.before;
    demand.reach_after[i] += axis.source(0, axis.size - 1);
  }
  return demand;
}

// A part [batch, rows, ...] that is a head's feature map with some rows for each pixel, computed on demand.
Val compute_on_demand(const Node& pick, const Value* part, int64_t first_row, Builder& builder) {
  std::vector<const Node*> views;
  const Value* map = part;
  for (const Node* node = private_producer(map, pick);
       node && node->op().is_view && views.size() < kMostViews; node = private_producer(map, pick)) {
    views.push_back(node);
    map = node->input(0);
  }
  const Node* layer = private_layer(map, pick);
  if (!layer) return {};
  const Shape& rows = part->type.shape;
  const int64_t pixels = map->type.shape[1] * map->type.shape[2];
  if (rows.size() != map->type.shape.size() || rows[0] != map->type.shape[0] || rows[1] % pixels != 0)
    return {};

  std::vector<std::pair<const Node*, Demand>> layers;  // the last one first
  for (Demand demand{first_row, rows[1] / pixels}; layer && layers.size() < kMostLayers;) {
    layers.emplace_back(layer, demand);
    demand = demand_before(*layer, demand);
    layer = private_layer(layer->input(0), pick);
  }
  Val result(builder, layers.back().first->input(0));
  for (auto it = layers.rbegin(); it != layers.rend(); ++it) {
    Vals operands = inputs_of(*it->first, builder);
    operands.front() = result;
    operands.emplace_back(builder, pick.input(0));
    Attrs attrs = it->first->attrs();
    it->second.write_to(attrs);
    builder.sources = it->first->sources;
    result = build(op::conv_on_demand, operands, std::move(attrs));
  }
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    builder.sources = (*view)->sources;
    result = redo_on(**view, result);
  }
  return result;
}

Replacement convolve_on_demand(Node& node, Builder& builder) {
  if (node.attrs().integer("axis") != 1) return {};
  Vals operands = inputs_of(node, builder);
  bool has_changed = false;
  int64_t first_row = 0;
  for (Val& part : std::span(operands).subspan(1)) {
    if (const Val fewer = compute_on_demand(node, part.value(), first_row, builder)) {
      part = fewer;
      has_changed = true;
    }
    first_row += part.shape()[1];
  }
  if (!has_changed) return {};
  builder.sources = node.sources;
  return build(op::pick_rows, operands, node.attrs());
}

}  // namespace

Rules demand_rules() {
  return {
      {"pick_earlier", &op::pick_rows, pick_earlier},
      {"convolve_on_demand", &op::pick_rows, convolve_on_demand},
  };
}

}  // namespace thaw::core
