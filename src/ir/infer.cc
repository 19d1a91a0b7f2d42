#include "ir/infer.h"

#include "base/deadline.h"

namespace thaw::core {
namespace {

std::optional<std::vector<Tensor>> try_reference(const Node& node, std::vector<Tensor> inputs) {
  try {
    return evaluate(node.op(), node.attrs(), std::move(inputs));
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    return std::nullopt;
  }
}

bool is_small(const Type& type) {
  return !is_object(type.dtype) && type.shape.is_static() && type.shape.size() <= kMostTrackedElements;
}

// Runs an op that moves integers on stand-ins for the elements that are unknown.
std::optional<std::vector<Tensor>> evaluate_partly(const Node& node) {
  std::vector<Tensor> inputs;
  bool knows_any = false;
  for (const Value* input : node.inputs()) {
    const Type& type = input->type;
    if (inputs.empty() || node.op().moves == Moves::all_operands) {
      if (!is_index(type.dtype) || !is_small(type)) return std::nullopt;
      knows_any |= static_cast<bool>(type.value);
      inputs.push_back(Tensor::of_ints(*type.partial_ints(), type.dtype).reshaped(type.shape));
    } else if (type.known_value()) {
      inputs.push_back(type.value);
    } else {
      return std::nullopt;
    }
  }
  return knows_any ? try_reference(node, std::move(inputs)) : std::nullopt;
}

void track_elements(const Node& node, std::vector<Type>& types) {
  if (types.empty() || types.front().value || !std::ranges::all_of(types, is_small)) return;
  if (const auto whole = try_evaluate(node)) {
    std::ranges::transform(*whole, types.begin(), Type::of);
  } else if (node.op().moves != Moves::nothing && std::ranges::all_of(types, is_index, &Type::dtype)) {
    if (const auto part = evaluate_partly(node))
      std::ranges::transform(*part, types.begin(), Type::of_partial);
  }
}

}  // namespace

std::optional<std::vector<Tensor>> try_evaluate(const Node& node) {
  if (!node.op().reference || node.op().effects != 0) return std::nullopt;
  std::vector<Tensor> inputs;
  for (const Value* input : node.inputs()) {
    if (!input->type.known_value()) return std::nullopt;
    inputs.push_back(input->type.value);
  }
  return try_reference(node, std::move(inputs));
}

void evaluate_known_nodes(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    const auto results = try_evaluate(node);
    for (size_t i = 0; results && i < results->size(); ++i) node.output(i)->type = Type::of((*results)[i]);
  }
}

void infer_types(Node& node) {
  check_deadline();
  if (node.op().infer_regions) return node.set_output_types(node.op().infer_regions(node));
  std::vector<const Type*> operands;
  operands.reserve(node.inputs().size());
  for (const Value* input : node.inputs()) operands.push_back(&input->type);
  Infer infer(node.attrs(), operands);
  run_infer(node.op(), infer);
  track_elements(node, infer.results);
  node.set_output_types(std::move(infer.results));
}

void refresh_types(Node& node) {
  if (node.is(op::constant)) return;
  try {
    infer_types(node);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) throw;
    for (const auto& output : node.outputs()) {
      const DType dtype = output->type.dtype;
      output->type = {dtype, is_object(dtype) ? Shape{} : Shape::unranked()};
    }
  }
}

void refresh_types(Graph& graph) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) refresh_types(*node);
}

}  // namespace thaw::core
