#include "device/halves.h"

#include "ops/layer_norm.h"
#include "ops/lrn.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core::device {
namespace {

using Values = std::unordered_set<const Value*>;

// Attention's mask holds numbers such as -1e9.
constexpr size_t kFollowingOperands = 3;

bool is_float32(const Value* value) { return value->type.dtype == DType::float32; }

// Training leaves the scale of what is normalised free, so it may be far beyond float16. A normalisation that
// is spelled out begins with a reduction.
bool may_normalise(const Node& node) {
  return node.is(op::layer_norm) || node.is(op::reduce) || node.is(op::softmax) || node.is(op::lrn);
}

class Finder {
 public:
  Finder(const Graph& graph, const Placement& placement) : placement_(placement) {
    graph.walk([&](const Node& node) {
      if (halves_of(node) != Halves::never) nodes_.push_back(&node);
    });
  }

  Values find() {
    if (std::ranges::none_of(nodes_,
                             [&](const Node* node) { return halves_of(*node) == Halves::multiplies; }))
      return {};
    for (const Node* node : nodes_) {
      const auto is_known = [&](const Value* input) {
        return !is_float32(input) || from_layer_.contains(input);
      };
      const Halves halves = halves_of(*node);
      if (halves == Halves::computes ||
          (halves == Halves::moves && !std::ranges::all_of(node->inputs(), is_known)))
        continue;
      for (const auto& output : node->outputs()) from_layer_.insert(output.get());
    }
    Values halves;
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      for (const auto& output : (*node)->outputs()) {
        const Value* value = output.get();
        if (!is_float32(value) || !all_users_lead_to(value, only_to_layers_, Halves::computes)) continue;
        only_to_layers_.insert(value);
        if (all_users_lead_to(value, straight_to_layers_, Halves::moves)) straight_to_layers_.insert(value);
        if (straight_to_layers_.contains(value) || from_layer_.contains(value)) halves.insert(value);
      }
    }
    return halves;
  }

 private:
  Halves halves_of(const Node& node) const {
    if (node.is(op::constant) || node.is(op::yield) || !node.regions().empty()) return Halves::never;
    const DeviceOp* row = placement_.device_op(node);
    return row ? row->halves : Halves::never;
  }

  // Whether each user is a layer, or does no more than `most` and has results that are all `known`.
  bool all_users_lead_to(const Value* value, const Values& known, Halves most) const {
    return std::ranges::all_of(value->users(), [&](const Node* user) {
      const Halves halves = halves_of(*user);
      if (halves == Halves::never || may_normalise(*user)) return user->is(op::shape_of);
      for (size_t i = 0; i < user->inputs().size(); ++i) {
        const bool is_on_host = has_bit(placement_.device_op(*user)->on_host, i);
        if (user->input(i) == value && (is_on_host || (halves == Halves::follows && i >= kFollowingOperands)))
          return false;
      }
      return halves >= Halves::multiplies ||
             (halves <= most && std::ranges::all_of(user->outputs(), [&](const auto& output) {
                return known.contains(output.get());
              }));
    });
  }

  const Placement& placement_;
  std::vector<const Node*> nodes_;  // that can handle float16, in order
  Values from_layer_;
  Values only_to_layers_;
  Values straight_to_layers_;
};

}  // namespace

Values find_halves(const Graph& graph, const Placement& placement) { return Finder(graph, placement).find(); }

}  // namespace thaw::core::device
