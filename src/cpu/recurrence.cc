// Runs recurrent cells. The rows of a batch and the cells of a node never meet, so a thread takes some rows
// of one cell through all the steps, with that cell's weights in its cache and nobody to wait for.
#include "ops/recurrence.h"

#include "base/parallel.h"
#include "cpu/choosers.h"
#include "cpu/kernels/few_rows.h"
#include "cpu/steps.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
constexpr int64_t kMostRows = 48;                            // of a task
constexpr int64_t kLeastRows = 2 * simd::kLeastRowsOfBlock;  // fewer only wait for the same weights
constexpr int64_t kMostPrivateWeights = 1 << 19;  // past this, idle cores are better spent on each product
constexpr int64_t kLeastSharedWork = 1 << 18;     // multiplications

// A cell for one set of shapes.
struct Cell : RecurrentCell {
  int first_input = 0;
  int first_output = 0;
  int64_t rows = 0;
  int64_t weight_count = 0;
  std::vector<Shape> step_shapes;
  std::vector<std::shared_ptr<const Packed>> weights;  // by step
  std::array<Ints, 2> orders;                          // of the steps, at even and at odd times

  int64_t width(int64_t step) const { return step_shapes[step][1]; }
};

// Some rows of one cell, on their way through the steps.
class CellRun {
 public:
  CellRun(const Cell& cell, KernelCall& k, int64_t first_row, int64_t rows, const BufferPool& pool)
      : cell_(cell),
        k_(k),
        first_row_(first_row),
        rows_(rows),
        values_(cell.steps.size()),
        places_(values_.size()) {
    int64_t floats = 0;
    const auto reserve = [&](int64_t step) {
      return std::exchange(floats, floats + round_up(rows * cell.width(step), kLineFloats));
    };
    for (size_t i = 0; i < places_.size(); ++i) {
      if (is_computed(cell.steps[i]) || cell.is_state(cell.steps[i]))
        places_[i] = reserve(static_cast<int64_t>(i));
    }
    for (const int64_t step : cell.next_states) spare_places_.push_back(reserve(step));
    memory_ = pool.allocate(floats * sizeof(float));
  }

  // The states are the cell's first steps.
  void run(int64_t count) {
    for (int i = 0; i < cell_.state_count(); ++i) copy(read(i, 0), cell_.width(i), at(places_[i]));
    for (int64_t t = 0; t < count; ++t) {
      for (const int64_t i : cell_.orders[t % 2]) values_[i] = compute(i, t);
      for (int i = 0; i < std::ssize(cell_.outputs); ++i)
        write(cell_.state_count() + i, t, values_[cell_.outputs[i]]);
      for (int i = 0; i < cell_.state_count(); ++i) {
        copy(values_[cell_.next_states[i]], cell_.width(i), at(spare_places_[i]));
        std::swap(places_[i], spare_places_[i]);
      }
    }
    for (int i = 0; i < cell_.state_count(); ++i) write(i, 0, {at(places_[i]), cell_.width(i), false});
  }

 private:
  static bool is_computed(const FormulaStep& step) {
    return step.arguments[0] != FormulaStep::kNone && step.kind != FormulaStep::columns;
  }
  float* at(int64_t place) const { return static_cast<float*>(memory_.get()) + place; }

  simd::Operand read(int64_t i, int64_t t) const {
    const Shape& shape = cell_.step_shapes[i];
    const int64_t row_step = shape[0] == 1 ? 0 : shape[1];
    const float* data = k_[cell_.first_input + static_cast<int>(cell_.steps[i].index)].data<float>();
    return {data + t * shape[0] * shape[1] + first_row_ * row_step, row_step, shape[1] == 1};
  }

  void copy(const simd::Operand& from, int64_t width, float* to) const {
    for (int64_t row = 0; row < rows_; ++row)
      std::copy_n(from.data + row * from.row_step, width, to + row * width);
  }

  void write(int result, int64_t t, const simd::Operand& value) const {
    Tensor& output = k_.output(cell_.first_output + result);
    const int64_t width = output.dim(-1);
    copy(value, width, output.data<float>() + (t * cell_.rows + first_row_) * width);
  }

  simd::Operand compute(int64_t i, int64_t t) const {
    const FormulaStep& step = cell_.steps[i];
    const int64_t width = cell_.width(i);
    float* const to = at(places_[i]);
    if (step.kind == FormulaStep::columns) {
      const simd::Operand& whole = values_[step.arguments[0]];
      return {whole.data + step.index, whole.row_step, width == 1};
    }
    if (cell_.weights[i]) {
      const auto rows_of = [&](int64_t other) {
        return other == FormulaStep::kNone ? simd::Rows{}
                                           : simd::Rows{values_[other].data, values_[other].row_step};
      };
      multiply_few_rows({.rows = rows_,
                         .a = rows_of(step.arguments[0]),
                         .c = to,
                         .c_step = width,
                         .addend = rows_of(step.arguments[2])},
                        cell_.weights[i]->front(), t % 2 == 1);
    } else if (is_computed(step)) {
      run_step(step, values_.data(), to, rows_, width);
    } else if (!cell_.is_state(step)) {
      return read(i, step.kind == FormulaStep::element ? t : 0);
    }
    return {to, width, width == 1};
  }

  const Cell& cell_;
  KernelCall& k_;
  int64_t first_row_, rows_;
  std::vector<simd::Operand> values_;  // by step
  Ints places_;                        // by step, in `memory_`
  Ints spare_places_;                  // where each state's next value goes
  std::shared_ptr<void> memory_;
};

struct Task {
  const Cell* cell;
  int64_t count, first_row, end_row;
};

void run_cells(const std::vector<Cell>& cells, const BufferPool& pool, KernelCall& k) {
  const int64_t threads = parallel_threads();
  std::vector<Task> tasks;
  double work = 0;
  bool has_large_weights = false;
  for (const Cell& cell : cells) {
    const int64_t count = cell.checked_count(k, cell.first_input);
    for (int i = 0; i < cell.result_count(); ++i) {
      const std::span<float> output = k.output(cell.first_output + i).elements<float>();
      if (i < cell.state_count()) continue;
      std::ranges::fill(output.subspan(count * cell.rows * cell.width(cell.outputs[i - cell.state_count()])),
                        0.0F);
    }
    const int64_t wanted = round_up(ceil_div(cell.rows, kMostRows), ceil_div(threads, std::ssize(cells)));
    const int64_t blocks = std::clamp<int64_t>(cell.rows / kLeastRows, 1, wanted);
    for (int64_t i = 0; i < blocks; ++i)
      tasks.push_back({&cell, count, cell.rows * i / blocks, cell.rows * (i + 1) / blocks});
    work += static_cast<double>(count * (cell.rows + 3)) * static_cast<double>(cell.weight_count);
    has_large_weights |= cell.weight_count > kMostPrivateWeights;
  }
  const auto run_task = [&](int64_t i) {
    const Task& task = tasks[i];
    CellRun(*task.cell, k, task.first_row, task.end_row - task.first_row, pool).run(task.count);
  };
  if (work >= kLeastSharedWork && !(has_large_weights && 2 * std::ssize(tasks) <= threads))
    return parallel_for(std::ssize(tasks), run_task);
  for (int64_t i = 0; i < std::ssize(tasks); ++i) run_task(i);
}

// The products that need no other step go first, and at odd times backwards, as multiply_few_rows explains.
void order_steps(Cell& cell) {
  const auto is_leaf = [&](int64_t i) {
    return i == FormulaStep::kNone || cell.steps[i].arguments[0] == FormulaStep::kNone;
  };
  const auto is_ready = [&](int64_t i) {
    return cell.weights[i] && std::ranges::all_of(cell.steps[i].arguments, is_leaf);
  };
  Ints leaves, ready, rest;
  for (int64_t i = 0; i < std::ssize(cell.steps); ++i)
    (is_leaf(i) ? leaves : is_ready(i) ? ready : rest).push_back(i);
  for (Ints& order : cell.orders) {
    for (const Ints* part : {&leaves, &ready, &rest}) order.insert(order.end(), part->begin(), part->end());
    std::ranges::reverse(ready);
  }
}

// False if the values do not all have the rows of the states, or one row.
bool prepare(Cell& cell, const KernelSite& site, Workshop& workshop) {
  cell.step_shapes = cell.shapes([&](int i) { return site[cell.first_input + i].shape(); });
  cell.rows = cell.step_shapes[0][0];
  cell.weights.resize(cell.steps.size());
  for (size_t i = 0; i < cell.steps.size(); ++i) {
    const FormulaStep& step = cell.steps[i];
    if ((step.arguments[0] != FormulaStep::kNone || cell.is_state(step)) &&
        cell.step_shapes[i][0] != cell.rows)
      return false;
    if (step.kind != FormulaStep::product && step.kind != FormulaStep::joined_product) continue;
    const Tensor& weights = site[cell.first_input + cell.steps[step.arguments[1]].index];
    cell.weight_count += weights.size();
    cell.weights[i] = workshop.weights.get(weights, {}, "recurrence", {}, [&] {
      PackedMatrices packed(1, weights.dim(0), weights.dim(1));
      packed.pack({weights.data<float>(), 0, weights.dim(1), 1});
      return Packed{packed};
    });
  }
  order_steps(cell);
  return cell.rows > 0;
}

}  // namespace

Kernel choose_recurrence(const KernelSite& site, Workshop& workshop) {
  if (!std::ranges::all_of(site.outputs, [](const Type& type) { return type.shape.is_static(); })) return {};
  std::vector<Cell> cells;
  int first_input = 0;
  int first_output = 0;
  for (const RecurrentCell& read : read_recurrent_cells(site.node.attrs())) {
    cells.push_back({read, first_input, first_output});
    if (!prepare(cells.back(), site, workshop)) return {};
    first_input += read.operand_count;
    first_output += read.result_count();
  }
  return {"recurrence",
          [cells = std::move(cells), &workshop](KernelCall& k) { run_cells(cells, workshop.scratch, k); }};
}

}  // namespace thaw::core::cpu
