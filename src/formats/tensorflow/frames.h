#pragma once

#include "formats/tensorflow/subgraph.h"

namespace thaw::core {

// How deep loops and conditions may nest.
constexpr int kMaxNesting = 32;

// The tasks of one TensorFlow 1 loop, or those outside all loops. An Enter is of the frame that it leaves,
// and so is an Exit.
struct Frame {
  int parent = -1;
  int depth = 0;
  int loop = -1;       // the task that stands for it in its parent
  int condition = -1;  // its LoopCond
  std::vector<int>
      tasks;  // each after those that it needs, except that variables come before their next values
  std::vector<int> variables;  // each with two inputs: the initial value, then the NextIteration
  std::vector<int> exits;
};

struct Frames {
  std::vector<Frame> all;  // the outermost first
  std::vector<int> of_task;

  // The task of `frame` that gives the value of `task`: itself, or the loop that it is in. -1 if it is
  // outside.
  int giver_in(int frame, int task) const;
};

// Follows data and control edges from each Enter. Adds a task for each loop, which needs all that the loop
// does.
Frames find_frames(Subgraph& graph);

// The tensor that a chain of Identity nodes hands on.
Port without_identities(const Subgraph& graph, Port port);

}  // namespace thaw::core
