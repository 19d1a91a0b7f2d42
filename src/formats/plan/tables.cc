#include "formats/plan/tables.h"

#include <array>

#include "ir/builder.h"
#include "ops/gather.h"

namespace thaw::core::plan {
namespace {

const Attrs& row_attrs() {
  static const Attrs attrs{{"axis", int64_t{0}}, {"batch_dims", int64_t{0}}};
  return attrs;
}

struct Table : Object {
  Table(Tensor rows, std::shared_ptr<const Data> data) : rows(std::move(rows)), data(std::move(data)) {}
  static const Table& of(const Attrs& attrs) { return attrs.get<Tensor>("table").object<Table>(); }

  Tensor rows;
  std::shared_ptr<const Data> data;
};

void infer_table_gather(Infer& in) {
  const Tensor& rows = Table::of(in.attrs).rows;
  const Type table{rows.dtype(), rows.shape()};
  const Type indices{in.dtype(0), in.shape(0)};
  const std::array operands{&table, &indices};
  Infer gather(row_attrs(), operands);
  run_infer(op::gather, gather);
  in.results = std::move(gather.results);
}

void run_table_gather(KernelCall& k) {
  const Table& table = Table::of(k.attrs);
  for (const int64_t index : k[0].to_ints()) {
    // Gather fails on the others.
    if (index >= 0 && index < table.rows.dim(0)) table.data->test(bytes_of(table.rows.row(index)));
  }
  Tensor rows = table.rows;
  Tensor indices = k[0];
  const std::array inputs{&rows, &indices};
  const std::array outputs{&k.output()};
  KernelCall gather(op::gather, row_attrs(), {inputs, outputs, {&k.output_type(), 1}});
  op::gather.reference(gather);
}

void restore_gathers(Graph& graph, std::vector<Value*> constants) {
  for (Node* node = graph.first(); node;) {
    Node& current = *std::exchange(node, graph.after(*node));
    for (const auto& region : current.regions()) restore_gathers(*region, constants);
    if (current.is(op::constant) && current.output()->type.value.byte_size() >= kLeastTableBytes)
      constants.push_back(current.output());
    if (!current.is(table_gather)) continue;

    const Table& table = Table::of(current.attrs());
    table.data->test_and_release(bytes_of(table.rows));
    const auto constant = std::ranges::find_if(constants, [&](const Value* each) {
      return each->type.value.bytes() == table.rows.bytes() && identical(each->type.value, table.rows);
    });
    Builder builder(graph, &current);
    builder.sources = current.sources;
    const Val rows = constant == constants.end() ? builder.constant(table.rows) : Val(builder, *constant);
    current.output()->replace_with(gather(rows, {builder, current.input(0)}, 0, 0).value());
    graph.erase(current);
  }
}

}  // namespace

const OpDef table_gather{
    .name = "TableGather",
    .operands = {1},
    .infer = infer_table_gather,
    .reference = run_table_gather,
};

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

bool gathers_rows(const OpDef& op, const Attrs& attrs) { return &op == &op::gather && attrs == row_attrs(); }

Attrs table_gather_attrs(const Tensor& table, std::shared_ptr<const Data> data) {
  return {{"table", Tensor::of_object(DType::resource, std::make_shared<Table>(table, std::move(data)))}};
}

void restore_gathers(Graph& graph) { restore_gathers(graph, {}); }

}  // namespace thaw::core::plan
