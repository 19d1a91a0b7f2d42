#include "ir/graph.h"

#include <memory_resource>
#include <unordered_map>

#include "base/text.h"

namespace thaw::core {
namespace {

class Cloner {
 public:
  std::unique_ptr<Graph> clone(const Graph& graph) {
    auto copy = std::make_unique<Graph>();
    for (const auto& parameter : graph.parameters()) pair(*parameter, copy->add_parameter(parameter->type));
    for (const Node& node : graph.nodes()) clone(node, *copy);
    copy->set_results(twins_of(graph.results()));
    return copy;
  }

 private:
  void clone(const Node& node, Graph& into) {
    Regions regions;
    for (const auto& region : node.regions()) regions.push_back(clone(*region));
    Node& copy = into.insert(nullptr, node.op(), twins_of(node.inputs()), node.attrs(), std::move(regions));
    copy.sources = node.sources;
    std::vector<Type> types;
    types.reserve(node.outputs().size());
    for (const auto& output : node.outputs()) types.push_back(output->type);
    copy.set_output_types(std::move(types));
    for (size_t i = 0; i < node.outputs().size(); ++i) pair(*node.output(i), copy.output(i));
  }

  void pair(const Value& original, Value* twin) {
    twin->marks = original.marks;
    twins_[&original] = twin;
  }

  std::vector<Value*> twins_of(std::vector<Value*> values) const {
    for (Value*& value : values) value = twins_.at(value);
    return values;
  }

  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<const Value*, Value*> twins_{&memory_};
};

}  // namespace

Node* Value::produced_by(const OpDef& op) const {
  return producer_ && producer_->is(op) ? producer_ : nullptr;
}

void Value::replace_with(Value* equal) {
  if (equal == this) return;
  for (size_t i = 0; i < users_.size(); ++i) equal->add_use(*users_[i], input_of_user_[i]);
  users_.clear();
  input_of_user_.clear();
  std::ranges::move(marks, std::back_inserter(equal->marks));
  marks.clear();
}

void Value::add_use(Node& user, uint32_t input) {
  user.inputs_[input] = this;
  user.position_among_users_[input] = static_cast<uint32_t>(users_.size());
  users_.push_back(&user);
  input_of_user_.push_back(input);
}

// The last use takes its place.
void Value::remove_use(uint32_t position) {
  users_[position] = users_.back();
  input_of_user_[position] = input_of_user_.back();
  users_[position]->position_among_users_[input_of_user_[position]] = position;
  users_.pop_back();
  input_of_user_.pop_back();
}

Node::Node(Graph& graph, const OpDef& op, std::vector<Value*> inputs, Attrs attrs, Regions regions)
    : graph_(&graph), op_(&op), attrs_(std::move(attrs)), regions_(std::move(regions)) {
  set_inputs(std::move(inputs));
  for (const auto& region : regions_) region->parent_ = this;
}

Node::~Node() { set_inputs({}); }

Effects Node::effects() const {
  Effects effects = op_->effects;
  for (const auto& region : regions_) effects |= region->effects();
  return effects;
}

void Node::set_inputs(std::vector<Value*> inputs) {
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i]->remove_use(position_among_users_[i]);
  inputs_ = std::move(inputs);
  position_among_users_.resize(inputs_.size());
  for (uint32_t i = 0; i < inputs_.size(); ++i) inputs_[i]->add_use(*this, i);
}

void Node::set_output_types(std::vector<Type> types) {
  if (outputs_.empty()) {
    for (Type& type : types) outputs_.push_back(std::make_unique<Value>(this, std::move(type)));
    return;
  }
  if (types.size() != outputs_.size()) panic("{} changed its number of results", describe());
  for (size_t i = 0; i < types.size(); ++i) outputs_[i]->type = std::move(types[i]);
}

bool Node::is_used() const {
  return std::ranges::any_of(outputs_, [](const auto& output) { return !output->users().empty(); });
}

std::string Node::describe() const {
  if (sources.empty()) return std::string(op_->name);
  return fmt::format("node {} ({})", quote(sources.front()), op_->name);
}

Graph::Graph() : yield_(*this, op::yield, {}, {}, {}) {}

// Users go before the values that they use.
Graph::~Graph() {
  yield_.set_inputs({});
  while (!nodes_.empty()) nodes_.pop_back();
}

Value* Graph::add_parameter(Type type) {
  return parameters_.emplace_back(std::make_unique<Value>(nullptr, std::move(type))).get();
}

Node& Graph::insert(const Node* next, const OpDef& op, std::vector<Value*> inputs, Attrs attrs,
                    Regions regions) {
  const auto position = nodes_.emplace(next ? next->position_ : nodes_.end(), *this, op, std::move(inputs),
                                       std::move(attrs), std::move(regions));
  position->position_ = position;
  return *position;
}

void Graph::erase(Node& node) {
  if (node.is_used()) panic("{} is erased while it is in use", node.describe());
  nodes_.erase(node.position_);
}

void Graph::adopt(Node& node, const Node* next) {
  nodes_.splice(next ? next->position_ : nodes_.end(), node.graph_->nodes_, node.position_);
  node.graph_ = this;
}

Node* Graph::after(const Node& node) { return &node == last() ? nullptr : &*std::next(node.position_); }
Node* Graph::before(const Node& node) { return &node == first() ? nullptr : &*std::prev(node.position_); }

Effects Graph::effects() const {
  Effects effects = 0;
  for (const Node& node : nodes_) effects |= node.effects();
  return effects;
}

void Graph::walk(FunctionRef<void(const Node&)> visit) const {
  for (const Node& node : nodes_) {
    visit(node);
    for (const auto& region : node.regions()) region->walk(visit);
  }
}

std::unique_ptr<Graph> Graph::clone() const { return Cloner().clone(*this); }

}  // namespace thaw::core
