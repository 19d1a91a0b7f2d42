#include "precision/rounding_guide.h"

#include "ops/quantize.h"

namespace thaw::core {
namespace {

// Of a level: the 2e-4 of the largest value by which float32 kernels may differ.
constexpr float kTieWidth = 2e-4F * Levels::kHighest;

class Recorder : public Observer {
 public:
  explicit Recorder(std::map<std::string, Tensor>& levels) : levels_(levels) {}

  void on_node(const Node& node, std::string_view /*kernel*/, std::span<Tensor* const> /*inputs*/,
               std::span<Tensor* const> outputs, double /*seconds*/) override {
    if (outputs.size() != 1 || outputs[0]->dtype() != DType::uint8 || node.graph().parent()) return;
    const Tensor copy = outputs[0]->clone();
    for (const std::string& mark : node.output()->marks) levels_[mark] = copy;
  }

 private:
  std::map<std::string, Tensor>& levels_;
};

void break_ties(const Levels& levels, const float* wide, std::span<const uint8_t> theirs, uint8_t* ours) {
  for (size_t i = 0; i < theirs.size(); ++i) {
    if (ours[i] == theirs[i]) continue;
    const float distance = std::fabs(wide[i] - levels.value_of(theirs[i])) / levels.scale;
    if (distance <= 0.5F + kTieWidth) ours[i] = theirs[i];
  }
}

}  // namespace

bool RoundingGuide::is_needed(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.is(op::quantize); });
}

RoundingGuide::RoundingGuide(const Executable& fast, const std::vector<Tensor>& feeds, RunOptions options,
                             Observer* next)
    : next_(next) {
  Recorder recorder(levels_);
  options.observer = &recorder;
  fast.run(feeds, options);
}

void RoundingGuide::on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
                            std::span<Tensor* const> outputs, double seconds) {
  if (node.is(op::quantize) && !node.output()->marks.empty()) {
    const auto theirs = levels_.find(node.output()->marks[0]);
    if (theirs != levels_.end() && theirs->second.shape() == outputs[0]->shape()) {
      break_ties(Levels::of(node.attrs()), inputs[0]->data<float>(), theirs->second.elements<uint8_t>(),
                 outputs[0]->data<uint8_t>());
    }
  }
  if (next_) next_->on_node(node, kernel, inputs, outputs, seconds);
}

void RoundingGuide::on_regions_done(const Node& node, std::span<Tensor* const> outputs) {
  if (next_) next_->on_regions_done(node, outputs);
}

}  // namespace thaw::core
