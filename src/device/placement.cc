#include "device/placement.h"

#include <cmath>
#include <unordered_set>

#include "device/min_cut.h"
#include "ops/control.h"
#include "ops/list.h"
#include "ops/shape.h"

namespace thaw::core::device {
namespace {

using Vertex = MinCut::Vertex;
constexpr Vertex kDevice = MinCut::kSource;
constexpr Vertex kHost = MinCut::kSink;

// Costs are rough microseconds.
constexpr double kCopyLatency = 10;
constexpr double kBytesPerMicrosecond = 6400;
constexpr double kElementsPerMicrosecond = 4000;  // of a cheap op on the host
constexpr double kGuessedDimension = 64;
constexpr double kGuessedSteps = 16;
constexpr double kMostCost = 1e9;

double guess_elements(const Type& type) {
  const Shape& shape = type.element ? type.element->shape : type.shape;
  double elements = shape.has_rank() ? 1 : kGuessedDimension * kGuessedDimension;
  for (const int64_t dim : shape) elements *= dim == kUnknown ? kGuessedDimension : static_cast<double>(dim);
  return elements;
}

int64_t whole_cost(double cost) { return static_cast<int64_t>(std::min(cost, kMostCost)); }

bool reads_only_sizes(const Node& node) {
  return node.is(op::shape_of) || node.is(op::list_length) || node.is(op::list_shape);
}

}  // namespace

uint64_t untouched_operands(const Node& node) {
  if (node.is(op::list_set)) return 0b101;
  if (node.is(op::list_scatter) || node.is(op::list_split) || node.is(op::list_join)) return 0b11;
  return reads_only_sizes(node) || node.is(op::list_get) || node.is(op::list_pop) || node.is(op::list_resize);
}

// A vertex for each node that may go either way, and for each result of a loop or a branch. Each value ties
// the vertex that makes it to those that read it.
class Placement::Planner {
 public:
  Planner(Placement& placement, const Graph& graph) : placement_(placement) {
    for (const auto& parameter : graph.parameters()) define(parameter.get(), {}, 1);
    visit(graph, 1);
    for (const Tie& tie : ties_) {
      const Type& type = tie.value->type;
      const double bytes = guess_elements(type) * (is_plain(type.dtype) ? element_size(type.dtype) : 4.0);
      cut_.tie(tie.vertices, whole_cost(tie.repeats * (kCopyLatency + bytes / kBytesPerMicrosecond)));
    }
    const std::vector<bool> on_device = cut_.solve();
    for (const auto& [node, vertex] : undecided_) {
      if (!on_device[vertex]) placement_.choices_.at(node).place = Place::fewer_copies;
    }
    for (const Tie& tie : ties_) {
      const auto count = std::ranges::count_if(tie.vertices, [&](Vertex each) { return on_device[each]; });
      if (tie.value->producer() && count > 0 && count < std::ssize(tie.vertices))
        placement_.crossings_.push_back(tie.value);
    }
  }

 private:
  struct Tie {
    const Value* value;
    std::vector<Vertex> vertices;
    double repeats;
  };

  void define(const Value* value, std::vector<Vertex> maker, double repeats) {
    tie_of_[value] = ties_.size();
    ties_.push_back({value, std::move(maker), repeats});
  }

  // A constant is on both sides for free.
  void read(const Value* value, Vertex reader) {
    if (!value->constant()) ties_[tie_of_.at(value)].vertices.push_back(reader);
  }

  void visit(const Graph& graph, double repeats) {
    for (const Node& node : graph.nodes()) {
      if (!node.regions().empty()) {
        visit_regions(node, repeats);
      } else if (!node.is(op::constant)) {
        visit_plain(node, repeats);
      }
    }
  }

  void visit_regions(const Node& node, double repeats) {
    const bool is_loop = node.is(op::while_loop);
    const double inner_repeats = is_loop ? repeats * kGuessedSteps : repeats;
    std::vector<Vertex> carried;
    for (size_t i = 0; i < node.outputs().size(); ++i) carried.push_back(cut_.add_vertex());
    for (size_t i = 0; i < node.inputs().size(); ++i) read(node.input(i), is_loop ? carried[i] : kHost);
    for (const auto& region : node.regions()) {
      for (size_t i = 0; i < region->parameters().size(); ++i)
        define(region->parameter(i), {carried[i]}, inner_repeats);
      visit(*region, inner_repeats);
      const bool is_condition = is_loop && region == node.regions()[0];
      for (size_t i = 0; i < region->results().size(); ++i)
        read(region->results()[i], is_condition ? kHost : carried[i]);
    }
    for (size_t i = 0; i < carried.size(); ++i) define(node.output(i), {carried[i]}, repeats);
  }

  bool is_shape_arithmetic(const Node& node) const {
    if (reads_only_sizes(node)) return true;
    const auto is_size = [&](const Value* value) { return sizes_.contains(value); };
    const auto is_small = [](const auto& output) {
      const Type& type = output->type;
      return is_plain(type.dtype) && type.shape.is_static() && guess_elements(type) <= kMostTrackedElements;
    };
    return std::ranges::any_of(node.inputs(), is_size) && std::ranges::all_of(node.outputs(), is_small) &&
           std::ranges::all_of(node.inputs(), [&](const Value* in) { return in->constant() || is_size(in); });
  }

  Vertex choose(const Node& node, Choice& choice, double repeats) {
    if (is_shape_arithmetic(node)) {
      for (const auto& output : node.outputs()) sizes_.insert(output.get());
      choice.place = Place::shape_arithmetic;
      return kHost;
    }
    choice.op = find_device_op(node);
    const auto is_string = [](const Value* value) { return value->type.dtype == DType::string; };
    const bool is_list_op = untouched_operands(node) != 0 || node.is(op::list_new);
    if (!choice.op && (!is_list_op || std::ranges::any_of(node.inputs(), is_string))) {
      choice.place = Place::no_kernel;
      return kHost;
    }
    if (choice.op && choice.op->is_heavy) return kDevice;
    const Vertex vertex = undecided_.emplace_back(&node, cut_.add_vertex()).second;
    if (choice.op && !node.op().is_view && !node.inputs().empty() && !node.outputs().empty()) {
      const double elements =
          std::max(guess_elements(node.input(0)->type), guess_elements(node.output()->type));
      cut_.tie({kDevice, vertex}, whole_cost(repeats * std::floor(elements / kElementsPerMicrosecond)));
    }
    return vertex;
  }

  void visit_plain(const Node& node, double repeats) {
    Choice& choice = placement_.choices_[&node] = {Place::device, nullptr};
    const Vertex vertex = choose(node, choice, repeats);
    const uint64_t on_host = choice.op ? choice.op->on_host : ~untouched_operands(node);
    for (size_t i = 0; i < node.inputs().size() && !reads_only_sizes(node); ++i)
      read(node.input(i), has_bit(on_host, i) ? kHost : vertex);
    for (const auto& output : node.outputs()) define(output.get(), {vertex}, repeats);
  }

  Placement& placement_;
  MinCut cut_;
  std::vector<Tie> ties_;
  std::unordered_map<const Value*, size_t> tie_of_;
  std::unordered_set<const Value*> sizes_;  // the results of shape arithmetic
  std::vector<std::pair<const Node*, Vertex>> undecided_;
};

Placement::Placement(const Graph& graph) { const Planner planner(*this, graph); }

const DeviceOp* Placement::device_op(const Node& node) const {
  const Choice& choice = choices_.at(&node);
  return choice.place == Place::device ? choice.op : nullptr;
}

}  // namespace thaw::core::device
