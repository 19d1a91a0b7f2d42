#include "formats/tensorflow/frozen_graph.h"

#include <climits>

#include "base/text.h"
#include "formats/tensorflow/found.h"
#include "formats/tensorflow/freezer.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/variables.h"
#include "lower/variable.h"
#include "ops/table.h"

namespace thaw::core {
namespace {

// Annotations of the graph's last node: each public name, followed by its tensor.
constexpr std::string_view kRecordedInputs = "_thaw_inputs";
constexpr std::string_view kRecordedOutputs = "_thaw_outputs";

// Import takes the tensors out of the graph that it reads.
Boundary boundary_of_copy(StoredGraph stored, const ImportOptions& options, ImportReport& report) {
  stored.def = std::make_shared<proto::GraphDef>(*stored.def);
  return find_boundary(stored, options, report);
}

// What a graph writes, by the names that variable_name gives.
struct Writes {
  Writes(Graph& graph, bool has_saved_tables) {
    for (const auto& [name, is_carried] : written_variables(graph)) {
      if (is_carried) {
        state.push_back(quote(name));
      } else {
        scratch.insert(name);
      }
    }
    graph.walk([&](const Node& node) {
      if (!node.is(op::table_insert) && !node.is(op::table_remove) && !node.is(op::table_read_text)) return;
      const Node* table = node.input(0)->produced_by(op::table);
      if (!table) refuse("{} writes a table that is only known at run time", node.describe());
      std::string name = table->attrs().text("name");  // "container/name"
      name = name.starts_with('/') ? name.substr(1) : name.replace(name.find('/'), 1, ":");
      if (has_saved_tables && table->attrs().text("kind") != "fixed") state.push_back(quote(name));
      scratch.insert(name);
    });
  }

  Strings state;                  // what a run leaves for the next
  std::set<std::string> scratch;  // what needs no value to start from
};

// The variables and tables that stay in the graph. Refuses a model with state, unless only training writes
// it.
std::set<std::string> find_scratch(const StoredGraph& stored, const SourceGraph& graph, Boundary& boundary,
                                   ImportOptions options, ImportReport& report) {
  const bool has_saved_tables = stored.checkpoint || stored.init_ops;
  Writes writes(*boundary.lowered, has_saved_tables);
  if (writes.state.empty()) return writes.scratch;
  const size_t given = options.set.size();
  for (const Boundary::End& input : boundary.inputs) {
    if (input.type.dtype == DType::boolean && is_training_switch(graph, input.port))
      options.set[input.name] = "false";
  }
  ImportReport unreported;
  if (options.set.size() > given)
    writes = Writes(*boundary_of_copy(stored, options, unreported).lowered, has_saved_tables);
  if (!writes.state.empty()) {
    refuse(
        "a frozen graph cannot hold state, and the model writes {}; save it as a plan (.thaw), or cut the "
        "state off with --inputs and --outputs",
        join(writes.state));
  }
  report.repairs.emplace_back("The updates of variables that training makes store nothing.");
  return writes.scratch;
}

// Has the importer and the model's own init op work out what the variables and tables hold.
void fill_vacancies(StoredGraph stored, const Freezer& freezer, RunModule run, ImportReport& report) {
  std::vector<NamedTensor> wanted;
  std::vector<proto::NodeDef*> constants;
  NodeDefs& nodes = *stored.def->mutable_node();
  for (const Vacancy& vacancy : freezer.vacancies) {
    const SourceNode& source = (*vacancy.graph)[vacancy.node];
    std::string name(source.name);
    const auto new_name = [&] { return fmt::format("contents of {} {}", name, nodes.size()); };
    proto::NodeDef holder = *source.def;
    if (vacancy.graph != &freezer.model.graph()) {
      holder.clear_input();
      holder.set_name(name = new_name());
      *nodes.Add() = holder;
    }
    const bool is_table = vacancy.constants.size() == 2;
    const bool is_handle = source.op == "VarHandleOp";
    proto::NodeDef& reader =
        add_node_def(nodes, new_name(),
                     is_table ? "LookupTableExportV2" : (is_handle ? "ReadVariableOp" : "Identity"), {name});
    if (is_handle) attr_of(reader, "dtype") = attr_of(holder, "dtype");
    if (is_table) attr_of(reader, "Tkeys") = attr_of(holder, "key_dtype");
    if (is_table) attr_of(reader, "Tvalues") = attr_of(holder, "value_dtype");
    for (size_t i = 0; i < vacancy.constants.size(); ++i) {
      const std::string tensor = fmt::format("{}:{}", reader.name(), i);
      wanted.push_back({tensor, tensor});
      constants.push_back(vacancy.constants[i]);
    }
  }
  stored.entries = {{.inputs = std::vector<NamedTensor>{}, .outputs = wanted}};
  ImportReport own;
  Module module = import_stored_graph(stored, {}, own);
  require_supported(own);
  std::ranges::copy(own.repairs, std::back_inserter(report.repairs));
  std::vector<Tensor> values = run(std::move(module));
  size_t bytes = 0;
  for (const Tensor& value : values) bytes += value.dtype() == DType::string ? 0 : value.byte_size();
  if (bytes > INT_MAX)
    refuse("a GraphDef holds 2 GB, and its weights take {} bytes; save a plan (.thaw)", bytes);
  for (size_t i = 0; i < values.size(); ++i) put_value(std::exchange(values[i], {}), *constants[i]);
}

// The main graph, between placeholders and outputs that have the public names.
class MainGraph {
 public:
  MainGraph(Freezer& freezer, const Boundary& boundary)
      : graph_(freezer.model.graph()),
        boundary_(boundary),
        nodes_(*freezer.result.mutable_node()),
        body_(freezer, graph_, nodes_) {}

  void write(ImportReport& report) {
    std::vector<proto::NodeDef*> inputs;
    for (const Boundary::End& input : boundary_.inputs) inputs.push_back(&add_input(input));
    std::vector<Port> results;
    Strings aliases;
    for (const Boundary::End& output : boundary_.outputs) {
      results.push_back(output.port);
      aliases.push_back(reserve_name(output));
    }
    for (const auto& [port, value] : boundary_.constants) cuts_.emplace(port, value);
    const std::vector<LiveNode> live = find_live_nodes(graph_, &cuts_, results);
    add_constants(live, results);
    body_.copy(live);

    proto::NodeDef record;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (boundary_.inputs[i].fallback) add_default(*inputs[i], boundary_.inputs[i].fallback);
      note(record, kRecordedInputs, boundary_.inputs[i].name, inputs[i]->name(), report);
    }
    for (size_t i = 0; i < aliases.size(); ++i) {
      const Boundary::End& output = boundary_.outputs[i];
      const std::string tensor = body_.spell({output.port, {}});
      if (!aliases[i].empty())
        attr_of(add_node_def(nodes_, aliases[i], "Identity", {tensor}), "T").set_type(type_of(output));
      note(record, kRecordedOutputs, output.name, aliases[i].empty() ? tensor : aliases[i], report);
    }
    *add_node_def(nodes_, body_.names().take("thaw_signature"), "NoOp").mutable_attr() = record.attr();
  }

 private:
  // Thaw knows a quantised type by its plain twin, so the node's own word comes first.
  proto::DataType type_of(const Boundary::End& end) const {
    const bool is_placeholder = graph_[end.port.node].op.starts_with("Placeholder");
    const proto::AttrValue* types = graph_.attr(end.port.node, is_placeholder ? "dtype" : "Tout");
    if (types && end.port.index < types->list().type_size()) return types->list().type(end.port.index);
    return types && is_placeholder ? types->type() : to_data_type(end.type.dtype);
  }

  proto::NodeDef& add_input(const Boundary::End& input) {
    proto::NodeDef& node = add_node_def(nodes_, body_.names().take(input.name), "Placeholder");
    attr_of(node, "dtype").set_type(type_of(input));
    proto::TensorShapeProto& shape = *attr_of(node, "shape").mutable_shape();
    put_shape(input.type.shape, shape);
    if (cuts_.emplace(input.port, Tensor{}).second)
      body_.supply(input.port, node.name(), Held{type_of(input), &shape});
    return node;
  }

  void add_default(proto::NodeDef& input, const Tensor& value) {
    proto::NodeDef& constant = add_node_def(nodes_, body_.names().take(input.name() + "/default"), "Const");
    attr_of(constant, "dtype") = attr_of(input, "dtype");
    put_value(value, constant);
    input.set_op("PlaceholderWithDefault");
    input.add_input(constant.name());
  }

  // The name of the Identity that the output needs; empty if its own node has the right one.
  std::string reserve_name(const Boundary::End& output) {
    const auto is_same = [&](const auto& input) {
      return input.name == output.name && input.port == output.port;
    };
    if (std::ranges::any_of(boundary_.inputs, is_same)) return "";
    const bool is_cut = cuts_.contains(output.port) || boundary_.constants.contains(output.port);
    if (is_cut || output.name != graph_.name_of(output.port)) return body_.names().take(output.name);
    body_.keep_name(output.port.node);
    return "";
  }

  void add_constants(const std::vector<LiveNode>& live, const std::vector<Port>& results) {
    std::set<Port> read(results.begin(), results.end());
    for (const LiveNode& node : live) {
      for (const LiveNode::Edge& edge : node.edges) read.insert(edge.from);
    }
    for (const auto& [port, value] : cuts_) {
      if (!value || !read.contains(port)) continue;
      proto::NodeDef& node = add_node_def(nodes_, body_.names().take(graph_.name_of(port)), "Const");
      put_value(value, node);
      const proto::TensorProto& tensor = attr_of(node, "value").tensor();
      body_.supply(port, node.name(), Held{tensor.dtype(), &tensor.tensor_shape()});
    }
  }

  static void note(proto::NodeDef& record, std::string_view list, const std::string& name,
                   const std::string& tensor, ImportReport& report) {
    attr_of(record, list).mutable_list()->add_s(name);
    attr_of(record, list).mutable_list()->add_s(tensor);
    if (name == tensor) return;
    report.repairs.push_back(fmt::format("TensorFlow knows the {} {} as {}.",
                                         list == kRecordedInputs ? "input" : "output", quote(name),
                                         quote(tensor)));
  }

  const SourceGraph& graph_;
  const Boundary& boundary_;
  NodeDefs& nodes_;
  FrozenBody body_;
  Cuts cuts_;
};

std::string serialize(const proto::GraphDef& def) {
  if (const size_t bytes = def.ByteSizeLong(); bytes > INT_MAX)
    refuse("a GraphDef holds 2 GB, and this one needs {} bytes; save a plan (.thaw)", bytes);
  return def.SerializeAsString();
}

std::shared_ptr<proto::GraphDef> parse(std::string_view bytes) {
  auto def = std::make_shared<proto::GraphDef>();
  require(bytes.size() <= INT_MAX && def->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "the GraphDef is damaged");
  return def;
}

void copy_needed(Freezer& freezer, const Strings& roots) {
  const SourceGraph& graph = freezer.model.graph();
  std::vector<Port> results;
  for (const std::string& root : roots) results.push_back(graph.port(root));
  FrozenBody(freezer, graph, *freezer.result.mutable_node()).copy(find_live_nodes(graph, nullptr, results));
}

}  // namespace

std::string freeze_stored_graph(StoredGraph stored, const ImportOptions& options, RunModule run,
                                ImportReport& report) {
  Boundary boundary = boundary_of_copy(stored, options, report);
  const SourceModel model(stored.def);
  proto::GraphDef result;
  *result.mutable_versions() = stored.def->versions();
  Freezer freezer{model, result};
  freezer.kept = find_scratch(stored, model.graph(), boundary, options, report);
  boundary.lowered.reset();
  MainGraph(freezer, boundary).write(report);
  if (!freezer.vacancies.empty()) fill_vacancies(std::move(stored), freezer, run, report);
  return serialize(result);
}

EntryRequest recorded_entry(const proto::GraphDef& def) {
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
  for (const proto::AttrEntry& entry : def.node(def.node_size() - 1).attr()) {
    if (entry.key() != kRecordedInputs && entry.key() != kRecordedOutputs) continue;
    const auto& texts = entry.value().list().s();
    for (int i = 0; i + 1 < texts.size(); i += 2)
      (entry.key() == kRecordedInputs ? inputs : outputs).push_back({texts[i], texts[i + 1]});
  }
  if (outputs.empty()) return {};
  std::set<std::string_view> names;
  for (const proto::NodeDef& node : def.node()) names.insert(node.name());
  const auto is_there = [&](const NamedTensor& end) {
    return names.contains(std::string_view(end.tensor).substr(0, end.tensor.find(':')));
  };
  if (!std::ranges::all_of(inputs, is_there) || !std::ranges::all_of(outputs, is_there)) return {};
  return {.inputs = inputs, .outputs = outputs};
}

std::string repair_graph(std::string_view bytes, const Strings& roots) {
  const std::shared_ptr<proto::GraphDef> def = parse(bytes);
  const SourceModel model(def);
  proto::GraphDef result;
  *result.mutable_versions() = def->versions();
  Freezer freezer{.model = model, .result = result, .freezes = false};
  copy_needed(freezer, roots);
  return serialize(result);
}

Strings updated_variables(std::string_view bytes, const Strings& roots) {
  const SourceModel model(parse(bytes));
  proto::GraphDef unused;
  Freezer freezer{.model = model, .result = unused, .is_trial = true};
  copy_needed(freezer, roots);
  Strings names;
  for (int node = 0; node < model.graph().size(); ++node) {
    const SourceNode& source = model.graph()[node];
    if (is_one_of(source.op, kVariableNodeOps) &&
        freezer.updated.contains(variable_name(model.graph().attrs(node), source.name)))
      names.emplace_back(source.name);
  }
  return names;
}

}  // namespace thaw::core
