#include "ops/recurrence.h"

#include "ops/known.h"

namespace thaw::core {
namespace {

std::string name_in_cell(size_t cell, std::string_view name) { return fmt::format("{}.{}", cell, name); }

void infer_cell(Infer& in, const RecurrentCell& cell, int first) {
  const int64_t length = scalar_count(in, first + RecurrentCell::kLength, "the length of a list");
  const std::vector<Shape> shapes = cell.shapes([&](int i) { return in.shape(first + i); });
  // Broadcasting may give a state more rows than it began with.
  bool keeps_rows = true;
  for (int i = 0; i < cell.state_count(); ++i)
    keeps_rows =
        keeps_rows && shapes[cell.next_states[i]] == in.shape(first + RecurrentCell::kFirstState + i);
  const auto shape_of = [&](int64_t step) {
    return Shape{keeps_rows ? shapes[step][0] : kUnknown, shapes[step][1]};
  };
  for (const int64_t step : cell.next_states) in.result(DType::float32, shape_of(step));
  for (const int64_t step : cell.outputs) in.result(DType::float32, Shape{length} + shape_of(step));
}

void infer_recurrence(Infer& in) {
  int first = 0;
  for (const RecurrentCell& cell : read_recurrent_cells(in.attrs)) {
    infer_cell(in, cell, first);
    first += cell.operand_count;
  }
}

std::vector<Tensor> run_cell(const KernelCall& k, const RecurrentCell& cell, int first) {
  const int64_t count = cell.checked_count(k, first);
  const auto zero_stack = [&](const Shape& shape) {
    return Tensor::zeros(DType::float32, Shape{k[first + RecurrentCell::kLength].to_int()} + shape);
  };
  std::vector<Tensor> results(cell.state_count());
  for (int i = 0; i < cell.state_count(); ++i) results[i] = k[first + RecurrentCell::kFirstState + i];
  const std::vector<Shape> shapes = cell.shapes([&](int i) { return k[first + i].shape(); });
  for (const int64_t step : cell.outputs) results.push_back(zero_stack(shapes[step]));

  for (int64_t t = 0; t < count; ++t) {
    const std::vector<Tensor> values = evaluate_steps(cell.steps, [&](const FormulaStep& step) {
      if (cell.is_state(step)) return results[step.index - RecurrentCell::kFirstState];
      const Tensor& operand = k[first + static_cast<int>(step.index)];
      return step.kind == FormulaStep::element ? operand.row(t) : operand;
    });
    for (int i = 0; i < cell.state_count(); ++i) results[i] = values[cell.next_states[i]];
    for (size_t i = 0; i < cell.outputs.size(); ++i) {
      const Tensor& output = values[cell.outputs[i]];
      merge(output.shape(), shapes[cell.outputs[i]]);
      copy_elements(output, 0, results[cell.state_count() + i], t * output.size(), output.size());
    }
  }
  return results;
}

void run_recurrence(KernelCall& k) {
  int first = 0;
  int output = 0;
  for (const RecurrentCell& cell : read_recurrent_cells(k.attrs)) {
    for (const Tensor& result : run_cell(k, cell, first)) k.set_output(output++, result);
    first += cell.operand_count;
  }
}

}  // namespace

const OpDef op::recurrence{"Recurrence", {3, Arity::kAny}, infer_recurrence, run_recurrence};

std::vector<Shape> RecurrentCell::shapes(FunctionRef<Shape(int)> operand) const {
  return infer_steps(steps, [&](const FormulaStep& step) {
    return operand(static_cast<int>(step.index)).slice(step.kind == FormulaStep::element ? 1 : 0);
  });
}

int64_t RecurrentCell::checked_count(const KernelCall& k, int first) const {
  const int64_t count = k[first + kCount].to_int();
  int64_t most = k[first + kLength].to_int();
  for (const FormulaStep& step : steps) {
    if (step.kind == FormulaStep::element)
      most = std::min(most, k[first + static_cast<int>(step.index)].dim(0));
  }
  require(count >= 0 && count <= most, "a loop of {} steps is out of range for a list of {} elements", count,
          most);
  return count;
}

Attrs to_attrs(const std::vector<RecurrentCell>& cells) {
  Attrs attrs;
  Ints operand_counts;
  for (size_t i = 0; i < cells.size(); ++i) {
    const Attrs steps = to_attrs(cells[i].steps);
    for (const auto& [name, value] : steps.entries()) attrs.set(name_in_cell(i, name), value);
    attrs.set(name_in_cell(i, "next_states"), cells[i].next_states);
    attrs.set(name_in_cell(i, "outputs"), cells[i].outputs);
    operand_counts.push_back(cells[i].operand_count);
  }
  attrs.set("operand_counts", operand_counts);
  return attrs;
}

std::vector<RecurrentCell> read_recurrent_cells(const Attrs& attrs) {
  std::vector<RecurrentCell> cells;
  for (const int64_t operand_count : attrs.ints("operand_counts")) {
    const auto own = [&](std::string_view name) { return name_in_cell(cells.size(), name); };
    const Attrs steps{{"steps", attrs.ints(own("steps"))},
                      {"numbers", attrs.get<std::vector<double>>(own("numbers"))}};
    cells.push_back({read_steps(steps), attrs.ints(own("next_states")), attrs.ints(own("outputs")),
                     static_cast<int>(operand_count)});
  }
  return cells;
}

}  // namespace thaw::core
