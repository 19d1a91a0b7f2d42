#include <climits>
#include <unordered_set>

#include "formats/plan/container.h"
#include "formats/plan/op_table.h"
#include "formats/plan/plan.h"
#include "formats/plan/tables.h"
#include "formats/plan/values.h"

namespace thaw::core {
namespace plan {
namespace {

void store(const Strings& strings, google::protobuf::RepeatedPtrField<std::string>& into) {
  into.Add(strings.begin(), strings.end());
}

class GraphWriter {
 public:
  explicit GraphWriter(DataWriter& data) : data_(data) {}

  void write(const Graph& graph, stored::Graph& into) {
    const uint32_t outer_count = in_scope_;
    for (const auto& parameter : graph.parameters()) {
      stored::Parameter& to = *into.add_parameters();
      to.set_dtype(std::string(to_string(parameter->type.dtype)));
      plan::store(parameter->type.shape, *to.mutable_shape());
      define(*parameter, *to.mutable_value());
    }
    for (const Node& node : graph.nodes()) write(node, *into.add_nodes());
    for (const Value* result : graph.results()) into.add_results(numbers_.at(result));
    in_scope_ = outer_count;
  }

 private:
  void write(const Node& node, stored::Node& into) {
    if (find_op(node.op().name) != &node.op()) panic("a plan cannot hold {}", node.describe());
    into.set_op(std::string(node.op().name));
    for (const Value* input : node.inputs()) into.add_operands(numbers_.at(input));
    data_.store(node.attrs(), into);
    for (const auto& region : node.regions()) write(*region, *into.add_regions());
    for (const auto& output : node.outputs()) define(*output, *into.add_outputs());
    store(node.sources, *into.mutable_sources());
  }

  void define(const Value& value, stored::Value& into) {
    numbers_[&value] = in_scope_++;
    store(value.marks, *into.mutable_marks());
  }

  DataWriter& data_;
  std::unordered_map<const Value*, uint32_t> numbers_;
  uint32_t in_scope_ = 0;
};

void store(const Entry& entry, DataWriter& data, stored::Entry& into) {
  into.set_signature(entry.signature);
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    stored::Input& input = *into.add_inputs();
    input.set_name(entry.input_names[i]);
    if (i < entry.defaults.size() && entry.defaults[i]) {
      data.store(entry.defaults[i], *input.mutable_fallback());
    }
  }
  store(entry.output_names, *into.mutable_outputs());
  GraphWriter(data).write(*entry.graph, *into.mutable_graph());
}

void store(const ImportReport& report, stored::Origin& into) {
  into.set_format(report.format);
  store(report.repairs, *into.mutable_repairs());
  for (const auto& [op, count] : report.op_counts) {
    stored::OpCount& to = *into.add_op_counts();
    to.set_op(op);
    to.set_count(static_cast<uint32_t>(count));
  }
}

void store(const std::map<std::string, Tensor>& tensors, DataWriter& data,
           google::protobuf::RepeatedPtrField<stored::NamedTensor>& into) {
  for (const auto& [name, tensor] : tensors) {
    stored::NamedTensor& to = *into.Add();
    to.set_name(name);
    data.store(tensor, *to.mutable_tensor());
  }
}

void describe(const Plan& plan, DataWriter& data, stored::Plan& into) {
  for (const Entry& entry : plan.module.entries) store(entry, data, *into.add_entries());
  if (plan.module.initializer) GraphWriter(data).write(*plan.module.initializer, *into.mutable_initializer());
  store(plan.report, *into.mutable_origin());
  for (const auto& [name, value] : plan.settings) {
    stored::Setting& setting = *into.add_settings();
    setting.set_name(name);
    setting.set_value(value);
  }
  if (plan.record) {
    store(plan.record->feeds, data, *into.mutable_record()->mutable_feeds());
    store(plan.record->answers, data, *into.mutable_record()->mutable_answers());
  }
  for (const uint64_t sum : block_checksums(data.pieces())) into.add_block_checksums(sum);
}

// Where the tables start of which a run reads only some rows.
std::unordered_set<const char*> find_tables(const Module& module) {
  std::unordered_set<const char*> starts;
  for (const Entry& entry : module.entries) {
    entry.graph->walk([&](const Node& node) {
      const Tensor* table = gathers_rows(node.op(), node.attrs()) ? node.input(0)->constant() : nullptr;
      if (table && table->byte_size() >= kLeastTableBytes) starts.insert(bytes_of(*table).data());
    });
  }
  return starts;
}

}  // namespace
}  // namespace plan

uint64_t plan_checksum(const Plan& plan) {
  stored::Plan description;
  plan::DataWriter data(description);
  plan::describe(plan, data, description);
  return plan::checksum(description.SerializeAsString());
}

void write_plan(const Plan& plan, AtomicFile& file) {
  stored::Plan description;
  plan::DataWriter data(description);
  plan::describe(plan, data, description);
  if (description.ByteSizeLong() > INT_MAX) refuse("the graph is larger than 2 GB without its weights");
  file.write(plan::front_matter(description.SerializeAsString(), data.size()));
  // Linux caches a long write in units of 2 MB, and maps a whole one for each row that is read.
  const std::unordered_set<const char*> tables = plan::find_tables(plan.module);
  for (const std::string_view piece : data.pieces()) {
    const size_t step = tables.contains(piece.data()) ? plan::kBlockBytes : piece.size();
    for (size_t done = 0; done < piece.size(); done += step) file.write(piece.substr(done, step));
  }
}

}  // namespace thaw::core
