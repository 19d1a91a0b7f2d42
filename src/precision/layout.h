#pragma once

#include <unordered_set>

#include "precision/graph_copy.h"
#include "precision/layers.h"
#include "precision/statistics.h"

namespace thaw::core {

// Which tensors of a simplified graph are in 8 bits, given its layers that are: their inputs and, where those
// come from such layers, all that lies on the way, be it a residual, a pool or a concatenation.
class Int8Layout {
 public:
  // Whether a float tensor's range is known.
  using HasRange = FunctionRef<bool(const Value*)>;
  using Choose = FunctionRef<bool(const Node& layer, bool comes_in_8_bits)>;

  // `choose` is asked, in order, about those of the candidates whose input has a range.
  Int8Layout(const Graph& graph, const std::unordered_set<const Node*>& candidates, HasRange has_range,
             Choose choose);

  const std::vector<const Node*>& layers() const { return layers_; }
  // In the graph's order.
  const std::vector<const Value*>& tensors() const { return tensors_; }

  // Puts a Quantize and a Dequantize after each of the tensors. The layers' weights are left as they are.
  void apply(const StatisticsByValue& statistics, GraphCopy& copy) const;

 private:
  void follow(const Node& node, HasRange has_range);
  bool follow_epilogue(const Node& node);
  void find_tensors(const Graph& graph, HasRange has_range);
  bool is_known(const Value* value, HasRange has_range) const;
  std::unordered_map<const Value*, Levels> choose_levels(const StatisticsByValue& statistics) const;

  // How far a layer's kernel has come with the work that follows its sums.
  enum class Epilogue : uint8_t { linear, with_residual, clamped };

  std::vector<const Node*> layers_;
  std::vector<const Value*> tensors_;
  std::unordered_map<const Value*, Epilogue> epilogues_;
  std::unordered_set<const Value*> offered_;  // could be made in 8 bits at no cost
  std::unordered_set<const Value*> moved_;    // those of them that only rearrange others
  std::vector<std::pair<const Node*, const Value*>> residuals_;
  // The nodes that read a tensor in 8 bits; any other reads the floats.
  std::unordered_map<const Value*, std::vector<const Node*>> readers_;
  std::vector<const Node*> movers_;
};

}  // namespace thaw::core
