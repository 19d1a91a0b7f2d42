#include "formats/onnx/reader/schedule.h"

#include <unordered_map>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core::onnx {
namespace {

// Its inputs, and what its subgraphs use from outside. The parser limits how deep those nest.
Names tensors_read(const NodeProto& node) {
  Names names(node.input().begin(), node.input().end());
  for (const AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const GraphProto& graph = attribute.g();
    NameSet own;
    Names used;
    for (const ValueInfoProto& input : graph.input()) own.insert(input.name());
    for (const TensorProto& initializer : graph.initializer()) own.insert(initializer.name());
    for (const ValueInfoProto& output : graph.output()) used.push_back(output.name());
    for (const NodeProto& inner : graph.node()) {
      own.insert(inner.output().begin(), inner.output().end());
      std::ranges::copy(tensors_read(inner), std::back_inserter(used));
    }
    std::ranges::copy_if(used, std::back_inserter(names),
                         [&](std::string_view name) { return own.insert(name).second; });
  }
  return names;
}

class Scheduler {
 public:
  Scheduler(const Nodes& nodes, const NameSet& given) : nodes_(nodes), steps_(nodes.size()) {
    for (int i = 0; i < nodes.size(); ++i) {
      for (const std::string& name : nodes[i].output()) {
        if (!name.empty() && !given.contains(name) && !producers_.emplace(name, i).second)
          fail("two nodes compute the tensor {}", quote(name));
      }
    }
  }

  Schedule run(const Names& wanted) {
    for (Names open = wanted; !open.empty();) {
      const std::string_view name = open.back();
      open.pop_back();
      const int producer = result_.tensors.insert(name).second ? producer_of(name) : -1;
      if (producer < 0 || steps_[producer].stage != Stage::unneeded) continue;
      steps_[producer] = {Stage::needed, tensors_read(nodes_[producer])};
      std::ranges::copy(steps_[producer].reads, std::back_inserter(open));
    }
    for (int i = 0; i < nodes_.size(); ++i) {
      if (steps_[i].stage == Stage::needed) place(i);
    }
    return std::move(result_);
  }

 private:
  enum class Stage : uint8_t { unneeded, needed, waiting, placed };
  struct Step {
    Stage stage = Stage::unneeded;
    Names reads;  // those not yet known to be computed
  };

  int producer_of(std::string_view name) const {
    const auto found = producers_.find(name);
    return found == producers_.end() ? -1 : found->second;
  }

  void place(int node) {
    for (std::vector<int> path{node}; !path.empty();) {
      Step& step = steps_[path.back()];
      step.stage = step.reads.empty() ? Stage::placed : Stage::waiting;
      if (step.reads.empty()) {
        result_.nodes.push_back(&nodes_[path.back()]);
        path.pop_back();
        continue;
      }
      const std::string_view name = step.reads.back();
      step.reads.pop_back();
      const int producer = producer_of(name);
      if (producer < 0 || steps_[producer].stage == Stage::placed) continue;
      if (steps_[producer].stage == Stage::waiting) fail("the tensor {} depends on itself", quote(name));
      path.push_back(producer);
    }
  }

  const Nodes& nodes_;
  std::vector<Step> steps_;
  std::unordered_map<std::string_view, int> producers_;
  Schedule result_;
};

}  // namespace

Schedule schedule(const Nodes& nodes, const Names& wanted, const NameSet& given) {
  return Scheduler(nodes, given).run(wanted);
}

}  // namespace thaw::core::onnx
