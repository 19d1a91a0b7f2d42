#pragma once

#include <map>
#include <set>
#include <span>

#include "formats/tensorflow/source_graph.h"

namespace thaw::core {

enum class Role : uint8_t {
  plain,
  argument,  // a tensor at which the graph is cut
  result,
  switch_,
  merge,
  enter,
  exit,
  next_iteration,
  loop_cond,
  // Found later, by find_frames:
  loop,           // stands for a whole frame in the frame around it
  loop_variable,  // the Merge of an Enter and a NextIteration
  loop_switch,    // a Switch on a LoopCond
};

// A node that the results need, as repaired.
struct Task {
  Role role = Role::plain;
  int source = -1;  // in the SourceGraph
  std::string_view op;
  std::vector<Port> inputs;  // of other tasks: the data, then the control edges
  int index = 0;             // which cut an argument is; which frame a loop is
  int cut_output = 0;        // which output of the source node an argument is
  int outputs_used = 0;      // one more than the highest that is read
  bool is_awaited = false;   // a control edge starts here
  bool updates_constant = false;

  size_t data_count() const;
};

// As the index of a result: every output of the node but the auxiliary ones.
constexpr int kMainOutputs = -2;

struct Subgraph {
  const SourceGraph* source = nullptr;
  std::vector<Task> tasks;   // in file order
  std::vector<int> results;  // tasks of the role `result`

  // "node 'while/Exit' (Exit)".
  std::string describe(int task) const;
};

// What was changed, with the nodes that it was done to.
using Repairs = std::map<std::string_view, std::set<std::string_view>>;
Strings to_sentences(const Repairs& repairs);

// The nodes of `graph` that the results need, in file order, once it is cut and repaired.
std::vector<int> needed_nodes(const SourceGraph& graph, std::span<const Port> cuts,
                              std::span<const Port> results);

Subgraph prune(const SourceGraph& graph, std::span<const Port> cuts, std::span<const Port> results,
               Repairs& repairs);

}  // namespace thaw::core
