// A task is live only under certain outcomes of certain predicates: its guard. A block runs the tasks whose
// guards its assumptions satisfy. Where a Merge cannot tell its live input yet, the block branches on a
// predicate, and each branch is scheduled in the same way with one more assumption.
#include "formats/tensorflow/schedule.h"

#include <queue>

#include "formats/tensorflow/op_kinds.h"
#include "formats/tensorflow/walk.h"

namespace thaw::core {
namespace {

constexpr int64_t kMostCopiesPerTask = 64;

// Sorted outcomes, each 2 * predicate + its value. Predicates are numbered in the order of their first
// Switches, so those that a predicate itself needs come before it.
using Guard = std::vector<int>;

enum class Liveness : uint8_t { live, dead, undecided };

// The tasks that run in one branching step, or one task alone.
struct Group {
  std::vector<int> joins;  // the results of a branching step
  int waits = 0;
  std::vector<int> followers;
};

class Scheduler {
 public:
  explicit Scheduler(Subgraph& graph)
      : graph_(graph),
        frames_(find_frames(graph)),
        guards_(graph.tasks.size()),
        position_(graph.tasks.size()),
        predicate_of_(graph.tasks.size()),
        is_done_(graph.tasks.size()),
        budget_(kMostCopiesPerTask * std::ssize(graph.tasks)) {
    for (const Frame& frame : frames_.all) {
      for (size_t i = 0; i < frame.tasks.size(); ++i) {
        position_[frame.tasks[i]] = static_cast<int>(i);
        find_guard(frame.tasks[i]);
      }
    }
    assumed_.resize(predicates_.size(), -1);
  }

  void fill(Schedule& schedule) {
    schedule.main = block(graph_.results);
    schedule.loops.resize(frames_.all.size());
    for (size_t i = 1; i < frames_.all.size(); ++i) schedule.loops[i] = loop(frames_.all[i]);
  }

 private:
  Loop loop(const Frame& frame) {
    std::vector<int> next_values;
    for (const int variable : frame.variables) {
      is_done_[variable] = true;
      next_values.push_back(graph_.tasks[variable].inputs[1].node);
    }
    check_repeatable(frame, next_values);
    return {frame.variables,          frame.condition,    frame.exits,
            block({frame.condition}), block(next_values), block(frame.exits)};
  }

  // What both the condition and the rest of a loop need is computed for each.
  void check_repeatable(const Frame& frame, std::vector<int> rest) {
    rest.insert(rest.end(), frame.exits.begin(), frame.exits.end());
    const std::vector<int> tested = needed({frame.condition});
    const std::set<int> in_test(tested.begin(), tested.end());
    for (const int task : needed(rest)) {
      const std::string_view op = graph_.tasks[task].op;
      if (in_test.contains(task) && (is_random(op) || is_update(op)))
        refuse("{} has an effect, and both a loop's condition and its body use it", graph_.describe(task));
    }
  }

  // The task of the consumer's frame that gives the input; -1 if the input is from outside the frame.
  int giver(int consumer, Port input) const {
    return frames_.giver_in(frames_.of_task[consumer], input.node);
  }

  Guard guard_of(int consumer, Port input) const {
    const int from = giver(consumer, input);
    if (from < 0) return {};
    Guard guard = guards_[from];
    if (graph_.tasks[from].role == Role::switch_ && input.index >= 0) {
      const int outcome = 2 * predicate_of_[from] + (input.index > 0 ? 1 : 0);
      if (!std::ranges::binary_search(guard, outcome))
        guard.insert(std::ranges::lower_bound(guard, outcome), outcome);
    }
    return guard;
  }

  void find_guard(int index) {
    const Task& task = graph_.tasks[index];
    if (task.role == Role::loop_variable) return;
    const bool is_merge = task.role == Role::merge;
    Guard& guard = guards_[index];
    for (size_t i = 0; i < (is_merge ? task.data_count() : task.inputs.size()); ++i) {
      const Guard other = guard_of(index, task.inputs[i]);
      Guard both;
      if (is_merge && i > 0) {
        std::ranges::set_intersection(guard, other, std::back_inserter(both));
      } else {
        std::ranges::set_union(guard, other, std::back_inserter(both));
      }
      guard = std::move(both);
    }
    require(guard.size() <= kMaxNesting, "conditions are nested more than {} deep", kMaxNesting);
    if (task.role != Role::switch_) return;
    const Port predicate = without_identities(graph_, task.inputs[1]);
    const auto [number, is_new] =
        numbers_.try_emplace({frames_.of_task[index], predicate}, predicates_.size());
    if (is_new) predicates_.push_back(predicate);
    predicate_of_[index] = number->second;
  }

  Liveness liveness(const Guard& guard) const {
    Liveness found = Liveness::live;
    for (const int outcome : guard) {
      if (assumed_[outcome / 2] < 0) {
        found = Liveness::undecided;
      } else if (assumed_[outcome / 2] != outcome % 2) {
        return Liveness::dead;
      }
    }
    return found;
  }

  // The first data input of a Merge in that state, or -1.
  int find_input(int merge, Liveness wanted) const {
    const Task& task = graph_.tasks[merge];
    for (size_t i = 0, count = task.data_count(); i < count; ++i) {
      if (liveness(guard_of(merge, task.inputs[i])) == wanted) return static_cast<int>(i);
    }
    return -1;
  }

  bool is_open_merge(int task) const {
    return graph_.tasks[task].role == Role::merge && find_input(task, Liveness::live) < 0 &&
           find_input(task, Liveness::undecided) >= 0;
  }

  bool is_undecided(int task) const { return liveness(guards_[task]) == Liveness::undecided; }

  // The tasks that are yet to run before this one can.
  std::vector<int> needs(int index) const {
    const Task& task = graph_.tasks[index];
    const bool is_merge = task.role == Role::merge;
    const int chosen = is_merge ? find_input(index, Liveness::live) : -1;
    std::vector<int> needed;
    for (int i = 0; i < std::ssize(task.inputs); ++i) {
      const Port input = task.inputs[i];
      const int from = giver(index, input);
      if (from < 0 || is_done_[from]) continue;
      if (is_merge && i != chosen) {
        const Liveness state = liveness(guard_of(index, input));
        if (state == Liveness::dead || (chosen >= 0 && (state != Liveness::live || !input.is_control())))
          continue;
      }
      needed.push_back(from);
    }
    return needed;
  }

  std::vector<int> needed(std::vector<int> targets) {
    std::erase_if(targets,
                  [&](int task) { return is_done_[task] || liveness(guards_[task]) == Liveness::dead; });
    std::vector<int> tasks = walk(targets, [&](int task) { return needs(task); }).order;
    std::ranges::sort(tasks, {}, [&](int task) { return position_[task]; });
    budget_ -= std::ssize(tasks);
    if (budget_ < 0)
      refuse("the graph's Switch and Merge nodes are too entangled to be turned into conditions");
    return tasks;
  }

  // Undecided tasks go with the tasks that use them. Keyed by the position of each group's last task.
  std::map<int, Group> find_groups(const std::vector<int>& tasks, const std::set<int>& targets) const {
    std::unordered_map<int, int> leader;
    const auto group_of = [&](int task) {
      int at = position_[task];
      while (leader[at] != at) at = leader[at] = leader[leader[at]];
      return at;
    };
    for (const int task : tasks) {
      leader[position_[task]] = position_[task];
      for (const int other : needs(task)) {
        if (is_undecided(other)) leader[group_of(other)] = position_[task];
      }
    }
    std::map<int, Group> groups;
    for (const int task : tasks) {
      Group& group = groups[group_of(task)];
      if (is_undecided(task) ? targets.contains(task) : is_open_merge(task)) group.joins.push_back(task);
      for (const int other : needs(task)) {
        if (is_undecided(other)) continue;
        ++group.waits;
        groups[group_of(other)].followers.push_back(group_of(task));
      }
    }
    return groups;
  }

  // Leaves `is_done_` as it found it.
  Block block(const std::vector<int>& targets) {
    const std::vector<int> tasks = needed(targets);
    if (tasks.empty()) return {};
    if (predicates_.empty() && frames_.all.size() == 1) return in_order(tasks);
    const Frame& frame = frames_.all[frames_.of_task[tasks.front()]];
    std::map<int, Group> groups = find_groups(tasks, {targets.begin(), targets.end()});
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (const auto& [position, group] : groups) {
      if (group.waits == 0) ready.push(position);
    }
    Block steps;
    while (!ready.empty()) {
      const auto group = groups.extract(ready.top());
      ready.pop();
      const std::vector<int>& joins = group.mapped().joins;
      steps.push_back(joins.empty() ? single(frame.tasks[group.key()]) : branch(joins.front(), joins));
      for (const int follower : group.mapped().followers) {
        if (--groups[follower].waits == 0) ready.push(follower);
      }
    }
    if (!groups.empty()) steps.push_back(branch_over_rest(groups, targets));
    for (const int task : tasks) is_done_[task] = false;
    return steps;
  }

  // For a graph without conditions or loops, whose tasks are each a group.
  Block in_order(const std::vector<int>& tasks) {
    Block steps;
    steps.reserve(tasks.size());
    for (const int task : tasks) steps.push_back(single(task));
    for (const int task : tasks) is_done_[task] = false;
    return steps;
  }

  // Conditions that share nodes can wait for each other's results. All that is left then goes in the
  // branches.
  Step branch_over_rest(const std::map<int, Group>& groups, std::vector<int> targets) {
    int first = -1;
    for (const auto& entry : groups) {
      for (const int join : entry.second.joins) {
        if (first < 0 || position_[join] < position_[first]) first = join;
      }
    }
    std::erase_if(targets,
                  [&](int task) { return is_done_[task] || liveness(guards_[task]) == Liveness::dead; });
    return branch(first, targets);
  }

  Step single(int task) {
    is_done_[task] = true;
    return {task, graph_.tasks[task].role == Role::merge ? find_input(task, Liveness::live) : -1};
  }

  // Branches on the outermost predicate that `join` waits for.
  Step branch(int join, const std::vector<int>& results) {
    const Guard guard =
        is_undecided(join) ? guards_[join]
                           : guard_of(join, graph_.tasks[join].inputs[find_input(join, Liveness::undecided)]);
    const int predicate =
        *std::ranges::find_if(guard, [&](int outcome) { return assumed_[outcome / 2] < 0; }) / 2;
    require(++depth_ <= kMaxNesting, "conditions are nested more than {} deep", kMaxNesting);
    Step step{.task = join, .predicate = predicates_[predicate], .results = results};
    for (const int value : {0, 1}) {
      assumed_[predicate] = value;
      step.branches.push_back(block(results));
    }
    assumed_[predicate] = -1;
    --depth_;
    for (const int result : results) is_done_[result] = true;
    return step;
  }

  const Subgraph& graph_;
  const Frames frames_;
  std::vector<Guard> guards_;
  std::vector<int> position_;      // of each task in its frame
  std::vector<int> predicate_of_;  // each Switch
  std::vector<Port> predicates_;
  std::map<std::pair<int, Port>, int> numbers_;  // of the predicates, in each frame
  std::vector<int> assumed_;                     // 0 or 1 for each predicate, or -1
  std::vector<bool> is_done_;
  int64_t budget_;
  int depth_ = 0;
};

}  // namespace

Schedule make_schedule(Subgraph graph) {
  Schedule schedule{std::move(graph)};
  Scheduler(schedule.graph).fill(schedule);
  return schedule;
}

}  // namespace thaw::core
