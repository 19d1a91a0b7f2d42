#include "formats/tensorflow/frames.h"

#include <numeric>

#include "base/text.h"
#include "formats/tensorflow/walk.h"

namespace thaw::core {
namespace {

std::vector<int> sorted_tasks(const Subgraph& graph, std::span<const int> roots,
                              FunctionRef<std::vector<int>(int)> needs) {
  Walk sorted = walk(roots, needs);
  if (sorted.on_cycle >= 0)
    fail("{} depends on its own output, outside any loop; export the model again",
         graph.describe(sorted.on_cycle));
  return std::move(sorted.order);
}

class FrameFinder {
 public:
  explicit FrameFinder(Subgraph& graph) : graph_(graph), tasks_(graph.tasks), output_frame_(tasks_.size()) {
    frames_.all.emplace_back();
    frames_.of_task.resize(tasks_.size());
  }

  Frames find() {
    std::vector<int> all(tasks_.size());
    std::iota(all.begin(), all.end(), 0);
    for (const int task : all) check_inputs(task);
    const auto needs = [&](int task) {
      std::vector<int> needed;
      for (const Port input : forward_inputs(task)) needed.push_back(input.node);
      return needed;
    };
    for (const int task : sorted_tasks(graph_, all, needs)) place(task);
    for (const int task : all) check_placed(task);
    add_loops();
    for (size_t frame = 0; frame < frames_.all.size(); ++frame) sort(static_cast<int>(frame));
    return std::move(frames_);
  }

 private:
  void check(bool holds, int task, std::string_view problem) const {
    if (!holds) fail("{}: {}", graph_.describe(task), problem);
  }

  void check_inputs(int index) {
    Task& task = tasks_[index];
    const size_t count = task.data_count();
    if (task.role == Role::merge) {
      check(count > 0, index, "it has no inputs");
      const auto is_next = [&](Port input) { return tasks_[input.node].role == Role::next_iteration; };
      if (std::ranges::none_of(task.inputs, is_next)) return;
      check(count == 2 && is_next(task.inputs[0]) != is_next(task.inputs[1]), index,
            "a loop variable needs one first value and one next value");
      if (is_next(task.inputs[0])) std::swap(task.inputs[0], task.inputs[1]);
      task.role = Role::loop_variable;
    } else if (task.role >= Role::switch_) {
      check(count == (task.role == Role::switch_ ? 2 : 1), index, "it has the wrong number of inputs");
    }
  }

  std::vector<Port> forward_inputs(int task) const {
    std::vector<Port> inputs = tasks_[task].inputs;
    if (tasks_[task].role == Role::loop_variable) inputs.erase(inputs.begin() + 1);
    return inputs;
  }

  // Tools that edit graphs leave constants outside the loop that reads them, so the deepest input decides.
  void place(int index) {
    Task& task = tasks_[index];
    int frame = 0;
    for (const Port input : forward_inputs(index)) {
      const int from = output_frame_[input.node];
      if (frames_.all[from].depth > frames_.all[frame].depth) frame = from;
    }
    frames_.of_task[index] = output_frame_[index] = frame;
    if (task.role == Role::enter) output_frame_[index] = child_frame(frame, index);
    if (task.role == Role::switch_ &&
        tasks_[without_identities(graph_, task.inputs[1]).node].role == Role::loop_cond) {
      task.role = Role::loop_switch;
      task.inputs.erase(task.inputs.begin() + 1);
    }
    if (task.role != Role::exit && task.role != Role::loop_cond && task.role != Role::loop_variable) return;
    check(frame != 0, index, "it belongs to a loop that it is not in; a loop cannot be cut in the middle");
    Frame& loop = frames_.all[frame];
    if (task.role == Role::exit) {
      loop.exits.push_back(index);
      output_frame_[index] = loop.parent;
    } else if (task.role == Role::loop_variable) {
      loop.variables.push_back(index);
    } else {
      check(loop.condition < 0, index, "its loop has two conditions");
      loop.condition = index;
    }
  }

  int child_frame(int parent, int enter) {
    const std::string name =
        with_context([&] { return graph_.describe(enter); },
                     [&] { return graph_.source->attrs(tasks_[enter].source).text("frame_name"); });
    const auto [child, is_new] = children_.try_emplace({parent, name}, frames_.all.size());
    if (is_new) {
      const int depth = frames_.all[parent].depth + 1;
      require(depth <= kMaxNesting, "loops are nested more than {} deep", kMaxNesting);
      frames_.all.push_back({.parent = parent, .depth = depth, .loop = enter});
    }
    return child->second;
  }

  void check_placed(int index) const {
    const Task& task = tasks_[index];
    const int frame = frames_.of_task[index];
    check(task.role != Role::result || frame == 0, index,
          "it is inside a loop, where it has a value for each step; ask for a tensor after the loop");
    check(task.role != Role::loop_variable || frames_.of_task[task.inputs[1].node] == frame, index,
          "its next value comes from outside its loop; a loop cannot be cut in the middle");
    for (const Port input : task.inputs) {
      check(frames_.giver_in(output_frame_[input.node], index) >= 0, index,
            "its inputs are in different loops");
    }
  }

  void add_loops() {
    const int count = static_cast<int>(tasks_.size());
    for (size_t i = 1; i < frames_.all.size(); ++i) {
      Frame& frame = frames_.all[i];
      check(frame.condition >= 0, frame.loop,
            "its loop has no condition; a loop cannot be cut in the middle");
      frame.loop = static_cast<int>(tasks_.size());
      tasks_.push_back(
          {.role = Role::loop, .source = tasks_[frame.condition].source, .index = static_cast<int>(i)});
      frames_.of_task.push_back(frame.parent);
    }
    for (int task = 0; task < count; ++task) {
      for (const Port input : tasks_[task].inputs) {
        for (int frame = frames_.of_task[task]; is_outside(frame, input.node);
             frame = frames_.all[frame].parent)
          tasks_[frames_.all[frame].loop].inputs.push_back(input);
      }
    }
    for (size_t task = 0; task < tasks_.size(); ++task)
      frames_.all[frames_.of_task[task]].tasks.push_back(static_cast<int>(task));
  }

  bool is_outside(int frame, int task) const { return frames_.giver_in(frame, task) < 0; }

  void sort(int frame) {
    std::vector<int>& members = frames_.all[frame].tasks;
    members = sorted_tasks(graph_, members, [&](int task) {
      std::vector<int> needed;
      for (const Port input : forward_inputs(task)) {
        if (!is_outside(frame, input.node)) needed.push_back(frames_.giver_in(frame, input.node));
      }
      return needed;
    });
  }

  Subgraph& graph_;
  std::vector<Task>& tasks_;
  Frames frames_;
  std::vector<int> output_frame_;
  std::map<std::pair<int, std::string>, int> children_;
};

}  // namespace

int Frames::giver_in(int frame, int task) const {
  for (int at = of_task[task]; at != frame; at = all[at].parent) {
    if (at == 0) return -1;
    task = all[at].loop;
  }
  return task;
}

Frames find_frames(Subgraph& graph) { return FrameFinder(graph).find(); }

Port without_identities(const Subgraph& graph, Port port) {
  while (graph.tasks[port.node].op == "Identity" && graph.tasks[port.node].data_count() == 1)
    port = graph.tasks[port.node].inputs[0];
  return port;
}

}  // namespace thaw::core
