// Follows the steps of a schedule.
#include "base/text.h"
#include "formats/tensorflow/regions.h"
#include "formats/tensorflow/translator.h"

namespace thaw::core {

// One pass over the graph, or over one call of a function.
class Translator::Activation {
 public:
  Activation(Translator& translator, const Schedule& schedule, FunctionRef<Val(int)> argument,
             std::string scope)
      : translator_(translator),
        builder_(translator.builder_),
        schedule_(schedule),
        tasks_(schedule.graph.tasks),
        argument_(argument),
        scope_(std::move(scope)),
        values_(tasks_.size()) {}

  std::vector<Vals> run() {
    run(schedule_.main);
    std::vector<Vals> results;
    for (const int result : schedule_.graph.results) {
      if (tasks_[result].data_count() == 0) {
        results.emplace_back();
      } else {
        results.push_back(live_values(result));
      }
    }
    return results;
  }

 private:
  void run(const Block& block) {
    for (const Step& step : block) {
      check_limits(translator_.callers_.size(), ++translator_.steps_);
      if (step.branches.empty()) {
        values_[step.task] = lower(step);
      } else {
        lower_branches(step);
      }
    }
  }

  Site site(int task) const {
    const SourceGraph& graph = *schedule_.graph.source;
    return {graph, tasks_[task], scope_ + std::string(graph[tasks_[task].source].name)};
  }

  const Vals& live_values(int task) const {
    if (!values_[task]) fail("{} is in a branch that is never taken", schedule_.graph.describe(task));
    return *values_[task];
  }

  // Unset if the tensor is dead.
  Val value(Port port) const {
    const std::optional<Vals>& values = values_[port.node];
    if (!values) return {};
    if (port.index >= std::ssize(*values))
      fail("{} has no output {}", schedule_.graph.describe(port.node), port.index);
    return (*values)[port.index];
  }

  std::optional<Vals> lower(const Step& step) {
    const Task& task = tasks_[step.task];
    if (task.role == Role::merge) return merge(step);
    Vals inputs;
    for (const Port input : task.inputs) {
      if (!values_[input.node]) return task.role == Role::loop ? skip_loop(task) : std::nullopt;
      if (input.index >= 0) inputs.push_back(value(input));
    }
    switch (task.role) {
      case Role::plain:
        return lower_plain(step.task, inputs);
      case Role::argument:
        return argument(step.task);
      case Role::result:
        return !task.inputs.empty() && task.inputs[0].index == kMainOutputs
                   ? main_outputs(task.inputs[0].node)
                   : inputs;
      case Role::switch_:
      case Role::loop_switch:
        return Vals{inputs[0], inputs[0]};
      case Role::loop:
        return lower_loop(step.task);
      default:
        return inputs;
    }
  }

  Vals lower_plain(int task, const Vals& inputs) {
    Vals outputs = translator_.lower_node(site(task), inputs);
    mark(task, outputs, inputs);
    return outputs;
  }

  Vals argument(int task) {
    if (!scope_.empty()) return {argument_(tasks_[task].index)};
    const Site at = site(task);
    builder_.sources = {at.name};
    return translator_.or_stand_in(at, {}, [&] { return Vals{argument_(at.task.index)}; });
  }

  Vals main_outputs(int task) const {
    Vals values = *values_[task];
    const Lowering* lowering = find_lowering(tasks_[task].op);
    if (lowering && std::ssize(values) > lowering->main_outputs) values.resize(lowering->main_outputs);
    return values;
  }

  // In a region, an input that is handed on may be from outside, where the name would not always be true of
  // it.
  void mark(int task, const Vals& outputs, const Vals& inputs) const {
    const std::string name = site(task).name;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i] || is_object(outputs[i].dtype())) continue;
      Value* output = outputs[i].value();
      if (translator_.conditional_depth_ == 0 || std::ranges::count(inputs, output, &Val::value) == 0)
        output->marks.push_back(fmt::format("{}:{}", name, i));
    }
  }

  std::optional<Vals> merge(const Step& step) {
    const Task& task = tasks_[step.task];
    if (step.chosen < 0 || !values_[task.inputs[step.chosen].node]) return std::nullopt;
    Vals outputs{value(task.inputs[step.chosen])};
    if (task.outputs_used > 1) outputs.push_back(builder_.number(step.chosen, DType::int32));
    return outputs;
  }

  void lower_branches(const Step& step) {
    const Problem owner = site(step.task).problem();
    Val predicate = value(step.predicate);
    if (!predicate) return forget(step.results);
    if (predicate.dtype() != DType::boolean) {
      const Problem wrong{Fault::bad_input, owner.op, owner.node,
                          fmt::format("its predicate is {}", predicate.type())};
      predicate = stand_in(builder_, wrong, {predicate}, {DType::boolean})[0];
    }
    const auto branch = [&](int i) {
      const Conditional scope(translator_, predicate);
      forget(step.results);
      run(step.branches[i]);
      NodeValues nodes;
      for (const int result : step.results) nodes.push_back(values_[result]);
      return nodes;
    };
    const NodeValues nodes = with_context([&] { return schedule_.graph.describe(step.task); },
                                          [&] { return build_choice(predicate, 2, branch, owner); });
    for (size_t i = 0; i < nodes.size(); ++i) {
      const int result = step.results[i];
      values_[result] = nodes[i];
      if (nodes[i] && tasks_[result].role == Role::merge) mark(result, *nodes[i], *nodes[i]);
    }
  }

  void forget(const std::vector<int>& tasks) {
    for (const int task : tasks) values_[task].reset();
  }

  std::optional<Vals> skip_loop(const Task& task) {
    forget(schedule_.loops[task.index].exits);
    return std::nullopt;
  }

  bool is_invariant(int variable) const {
    const Port next = without_identities(schedule_.graph, tasks_[tasks_[variable].inputs[1].node].inputs[0]);
    return tasks_[next.node].role == Role::loop_switch && tasks_[next.node].inputs[0] == Port{variable, 0};
  }

  Vals lower_loop(int task) {
    const Loop& loop = schedule_.loops[tasks_[task].index];
    Vals initial;
    std::vector<bool> invariants;
    std::vector<int> next_values;
    for (const int variable : loop.variables) {
      initial.push_back(value(tasks_[variable].inputs[0]));
      if (!initial.back()) fail("{} has no first value", schedule_.graph.describe(variable));
      invariants.push_back(is_invariant(variable));
      next_values.push_back(tasks_[variable].inputs[1].node);
    }
    const auto run_on = [&](const Vals& values, const Block& block, const std::vector<int>& wanted) {
      for (size_t i = 0; i < values.size(); ++i) values_[loop.variables[i]] = Vals{values[i]};
      forget(wanted);
      run(block);
      Vals results;
      for (const int result : wanted) results.push_back(live_values(result)[0]);
      return results;
    };
    const auto condition = [&](const Vals& values) { return run_on(values, loop.test, {loop.condition})[0]; };
    const auto body = [&](const Vals& values) { return run_on(values, loop.body, next_values); };
    const Vals last = with_context([&] { return schedule_.graph.describe(task); },
                                   [&] {
                                     const Conditional scope(translator_);
                                     return build_loop(builder_, initial, invariants, condition, body,
                                                       site(task).problem());
                                   });
    const Vals exits = run_on(last, loop.after, loop.exits);
    for (size_t i = 0; i < exits.size(); ++i) mark(loop.exits[i], {exits[i]}, exits);
    return {};
  }

  Translator& translator_;
  Builder& builder_;
  const Schedule& schedule_;
  const std::vector<Task>& tasks_;
  FunctionRef<Val(int)> argument_;
  std::string scope_;
  std::vector<std::optional<Vals>> values_;  // of each task; nothing while it is dead
};

std::vector<Vals> Translator::run(const Schedule& schedule, FunctionRef<Val(int cut)> argument,
                                  const std::string& scope) {
  return Activation(*this, schedule, argument, scope).run();
}

}  // namespace thaw::core
