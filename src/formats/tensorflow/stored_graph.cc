#include "formats/tensorflow/stored_graph.h"

#include <set>

#include "base/text.h"
#include "formats/tensorflow/assets.h"
#include "formats/tensorflow/case_switches.h"
#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/start_values.h"
#include "formats/tensorflow/tensor_arrays.h"
#include "formats/tensorflow/variables.h"
#include "lower/table.h"
#include "ops/table.h"

namespace thaw::core {
namespace {

std::unique_ptr<SourceModel> open_model(const std::shared_ptr<proto::GraphDef>& def) {
  auto model = std::make_unique<SourceModel>(def);
  if (chain_case_switches(model->graph(), *def)) model = std::make_unique<SourceModel>(def);
  return connect_flows(model->graph(), *def) ? std::make_unique<SourceModel>(def) : std::move(model);
}

class Importer {
 public:
  Importer(const StoredGraph& stored, ImportReport& report)
      : stored_(stored),
        report_(report),
        model_(open_model(stored.def)),
        graph_(model_->graph()),
        restores_(find_restores(*model_, stored.restore_op)) {}

  Module import(const ImportOptions& options) {
    Module module;
    module.entries.push_back(import_entry(*model_, completed(stored_.entries.at(0)), options, report_));
    if (!report_.unsupported.empty()) return module;
    for (size_t i = 1; i < stored_.entries.size(); ++i) add_if_supported(stored_.entries[i], module);
    module.initializer = import_initializer();
    if (!report_.unsupported.empty()) return module;

    const Checkpoint* checkpoint = stored_.checkpoint ? &*stored_.checkpoint : nullptr;
    StartValues values(*model_, restores_, checkpoint, stored_.is_own_checkpoint);
    const auto start_value = [&](const std::string& name, const Type& type) {
      return values.find(name, type);
    };
    values.conclude(bind_variables(module, start_value), report_);
    for (const Entry& entry : module.entries) load_vocabularies(*entry.graph, stored_.folder);
    if (module.initializer) load_vocabularies(*module.initializer, stored_.folder);
    for (Entry& entry : module.entries) {
      for (size_t i = 0; i < entry.defaults.size(); ++i)
        set_default(entry.signature, entry.input_names[i], entry.graph->parameter(i)->type,
                    entry.defaults[i]);
    }
    return module;
  }

  Boundary boundary(const ImportOptions& options) {
    const EntryRequest& request = stored_.entries.at(0);
    Boundary boundary = find_boundary(*model_, completed(request), options, report_);
    for (Boundary::End& input : boundary.inputs)
      set_default(request.signature, input.name, input.type, input.fallback);
    return boundary;
  }

 private:
  void set_default(const std::string& signature, const std::string& input, const Type& type,
                   Tensor& fallback) const {
    const auto defaults = stored_.defaults.find(signature);
    if (fallback || defaults == stored_.defaults.end() || !defaults->second.contains(input)) return;
    const Tensor& value = defaults->second.at(input);
    if (value.dtype() == type.dtype && compatible(value.shape(), type.shape)) fallback = value;
  }

  EntryRequest completed(EntryRequest request) {
    for (const auto& [tensor, file] : stored_.assets) {
      const Tensor path = Tensor::scalar((stored_.folder.path() / "assets" / file).string());
      request.supplied[graph_.port(tensor)] = [path](Builder& builder) { return builder.constant(path); };
    }
    request.intercept = [this](const SourceGraph& graph, int node, Call& call) {
      return intercept(graph, node, call);
    };
    return request;
  }

  std::optional<Vals> intercept(const SourceGraph& graph, int node, Call& call) {
    if (is_one_of(call.op, kVocabularyOps)) return initialize_table_from_text(call, call[1]);
    if (call.op.starts_with("TensorArray")) refuse_loose_write(graph, node);
    if (&graph != &graph_) return std::nullopt;
    if (fills_used_table(node)) fills_in_entries_.insert(node);
    if (!contains(call.op, "HashTable")) return std::nullopt;
    tables_.insert(node);
    return is_initializing_ ? restore_table(node, call) : std::nullopt;
  }

  void refuse_loose_write(const SourceGraph& graph, int node) {
    const auto [writes, is_new] = loose_writes_.try_emplace(&graph);
    if (is_new) writes->second = loose_writes(graph);
    if (writes->second.contains(node))
      refuse("no op on the TensorArray takes the flow that this write gives");
  }

  std::optional<Vals> restore_table(int node, Call& call) const {
    const auto saved = restores_.tables.find(node);
    const Lowering* lowering = find_lowering(call.op);
    if (saved == restores_.tables.end() || !lowering) return std::nullopt;
    require(stored_.checkpoint.has_value(),
            "the table's entries are in a checkpoint; name it with --weights");
    const auto read = [&](const SavedTensor& tensor) {
      return call.builder.constant(stored_.checkpoint->read(tensor.key, tensor.box));
    };
    Vals table = lowering->lower(call);
    call.builder.add_all(op::table_insert,
                         {table.at(0), read(saved->second.keys), read(saved->second.values)},
                         {{"replace", true}});
    return table;
  }

  void add_if_supported(const EntryRequest& request, Module& module) {
    std::string obstacle;
    try {
      ImportReport report;
      Entry entry = import_entry(*model_, completed(request), {}, report);
      if (report.unsupported.empty()) return module.entries.push_back(std::move(entry));
      obstacle = "it needs " + printable(report.unsupported.front().op);
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input && error.fault() != Fault::unsupported) throw;
      obstacle = error.what();
    }
    report_.repairs.push_back(
        fmt::format("The signature {} is left out: {}.", quote(request.signature), obstacle));
  }

  bool fills_used_table(int node) const {
    const SourceNode& filler = graph_[node];
    if (!filler.op.starts_with("InitializeTable") && !filler.op.starts_with("LookupTableImport"))
      return false;
    if (filler.inputs.empty()) return false;
    const int table = behind_identities(graph_, filler.inputs[0]).node;
    return tables_.contains(table) && graph_[table].op.starts_with("HashTable");
  }

  std::unique_ptr<Graph> import_initializer() {
    EntryRequest request{.inputs = std::vector<NamedTensor>{}, .outputs = std::vector<NamedTensor>{}};
    for (const int table : tables_) {
      if (restores_.tables.contains(table)) request.targets.emplace_back(graph_[table].name);
    }
    for (const std::string& init_op : stored_.init_ops.value_or(Strings{})) {
      request.targets.emplace_back(graph_[graph_.port(init_op).node].name);
    }
    for (int node = 0; node < graph_.size() && !stored_.init_ops; ++node) {
      if (fills_used_table(node) && !fills_in_entries_.contains(node))
        request.targets.emplace_back(graph_[node].name);
    }
    if (request.targets.empty()) return nullptr;
    is_initializing_ = true;
    ImportReport report;
    Entry entry = import_entry(*model_, completed(request), {}, report);
    require(entry.input_names.empty(), "the model's init op needs the inputs {}",
            printable(join(entry.input_names)));
    report_.unsupported = std::move(report.unsupported);
    return std::move(entry.graph);
  }

  const StoredGraph& stored_;
  ImportReport& report_;
  const std::unique_ptr<SourceModel> model_;
  const SourceGraph& graph_;
  std::map<const SourceGraph*, std::set<int>> loose_writes_;  // of the main graph and the functions
  const Restores restores_;
  std::set<int> tables_;            // the nodes of those that the entries use
  std::set<int> fills_in_entries_;  // these need no initializer, and may depend on the inputs
  bool is_initializing_ = false;
};

}  // namespace

Module import_stored_graph(const StoredGraph& stored, const ImportOptions& options, ImportReport& report) {
  return Importer(stored, report).import(options);
}

Boundary find_boundary(const StoredGraph& stored, const ImportOptions& options, ImportReport& report) {
  return Importer(stored, report).boundary(options);
}

}  // namespace thaw::core
