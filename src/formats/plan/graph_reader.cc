#include "formats/plan/graph_reader.h"

#include "base/text.h"
#include "formats/plan/container.h"
#include "formats/plan/op_table.h"
#include "formats/plan/tables.h"
#include "ir/builder.h"
#include "ir/infer.h"
#include "ops/control.h"

namespace thaw::core::plan {
namespace {

using DTypes = std::vector<DType>;

template <typename Values>
DTypes dtypes_of(const Values& values) {
  DTypes dtypes;
  dtypes.reserve(values.size());
  for (const auto& value : values) dtypes.push_back(value->type.dtype);
  return dtypes;
}

std::vector<Type> of_any_shape(const DTypes& dtypes) {
  std::vector<Type> types;
  types.reserve(dtypes.size());
  for (const DType dtype : dtypes) types.push_back({dtype, is_object(dtype) ? Shape{} : Shape::unranked()});
  return types;
}

// These three check all of a node that does not depend on shapes, and give the dtypes of its results.

DTypes check_loop(const Node& node) {
  DTypes variables = dtypes_of(node.inputs());
  require(node.regions().size() == 2 && dtypes_of(node.region(0).parameters()) == variables &&
              dtypes_of(node.region(0).results()) == DTypes{DType::boolean} &&
              dtypes_of(node.region(1).parameters()) == variables &&
              dtypes_of(node.region(1).results()) == variables,
          "its condition and body do not fit its variables");
  return variables;
}

DTypes check_branches(const Node& node) {
  const bool is_if = node.is(op::if_else);
  require(is_if ? node.regions().size() == 2 : !node.regions().empty(), "it cannot have {} branches",
          node.regions().size());
  const DTypes operands = dtypes_of(node.inputs());
  require(operands.size() == 1 && (is_if ? operands[0] == DType::boolean : is_integer(operands[0])),
          "its operands cannot choose a branch");
  DTypes results = dtypes_of(node.region(0).results());
  for (const auto& branch : node.regions()) {
    require(branch->parameters().empty() && dtypes_of(branch->results()) == results,
            "its branches do not fit each other");
  }
  return results;
}

DTypes check_without_shapes(const Node& node) {
  const std::vector<Type> types = of_any_shape(dtypes_of(node.inputs()));
  std::vector<const Type*> operands;
  operands.reserve(types.size());
  for (const Type& type : types) operands.push_back(&type);
  Infer infer(node.attrs(), operands);
  run_infer(node.op(), infer);
  DTypes results(infer.results.size());
  std::ranges::transform(infer.results, results.begin(), &Type::dtype);
  return results;
}

// A node may be invalid for its shapes, as it may lie in a branch that is never taken; it fails if it runs.
void give_types(Node& node) {
  if (node.op().infer_regions) {
    node.set_output_types(of_any_shape(node.is(op::while_loop) ? check_loop(node) : check_branches(node)));
    return refresh_types(node);
  }
  require(node.regions().empty(), "it cannot have regions");
  try {
    infer_types(node);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) throw;
    node.set_output_types(of_any_shape(check_without_shapes(node)));
  }
}

class GraphReader {
 public:
  GraphReader(Graph& graph, DataReader& data, std::string_view writer)
      : builder_(graph), data_(data), writer_(writer) {}

  void read_outermost(const stored::Graph& graph) { builder_.set_results(read(graph)); }

 private:
  Vals read(const stored::Graph& graph) {
    const size_t outer_count = scope_.size();
    for (const stored::Parameter& parameter : graph.parameters()) {
      const DType dtype = read_dtype(parameter.dtype());
      const Val value =
          builder_.parameter({dtype, is_object(dtype) ? Shape{} : read_shape(parameter.shape())});
      define(*value.value(), parameter.value());
    }
    for (const stored::Node& node : graph.nodes()) read(node);
    Vals results;
    for (const uint32_t number : graph.results()) results.emplace_back(builder_, tested(find(number)));
    scope_.resize(outer_count);
    return results;
  }

  void read(const stored::Node& from) {
    const OpDef* op = find_op(from.op());
    if (!op) refuse_newer(writer_, "the op " + quote(from.op()));
    std::vector<Value*> operands;
    for (const uint32_t number : from.operands()) operands.push_back(find(number));
    Attrs attrs = data_.read_attrs(from);
    const Tensor* table =
        operands.size() == 2 && gathers_rows(*op, attrs) ? operands[0]->constant() : nullptr;
    if (table && data_.is_deferred(*table)) {
      op = &table_gather;
      attrs = table_gather_attrs(*table, data_.data());
      operands.erase(operands.begin());
    }
    for (Value* operand : operands) tested(operand);
    Regions regions;
    for (const stored::Graph& region : from.regions()) {
      regions.push_back(builder_.region({}, [&](const Vals&) { return read(region); }));
    }
    Node& node =
        builder_.graph().insert(nullptr, *op, std::move(operands), std::move(attrs), std::move(regions));
    node.sources = to_strings(from.sources());
    with_context([&] { return node.describe(); },
                 [&] {
                   give_types(node);
                   require(node.outputs().size() == count_of(from.outputs()), "it has {} results, not {}",
                           node.outputs().size(), from.outputs_size());
                 });
    for (int i = 0; i < from.outputs_size(); ++i) define(*node.output(i), from.outputs(i));
  }

  void define(Value& value, const stored::Value& from) {
    value.marks = to_strings(from.marks());
    scope_.push_back(&value);
  }

  Value* tested(Value* value) {
    if (const Tensor* constant = value->constant()) data_.test_if_deferred(*constant);
    return value;
  }

  Value* find(uint32_t number) const {
    require(number < scope_.size(), "value {} is used where it is not defined", number);
    return scope_[number];
  }

  Builder builder_;
  DataReader& data_;
  std::string_view writer_;
  std::vector<Value*> scope_;
};

}  // namespace

std::unique_ptr<Graph> read_graph(const stored::Graph& graph, DataReader& data, std::string_view writer) {
  auto built = std::make_unique<Graph>();
  GraphReader(*built, data, writer).read_outermost(graph);
  return built;
}

}  // namespace thaw::core::plan
