#pragma once

#include "formats/tensorflow/frames.h"

namespace thaw::core {

struct Step;
using Block = std::vector<Step>;

// Runs one task or, if it has branches, one of those.
struct Step {
  int task = -1;
  int chosen = -1;  // the live input of a Merge, if it has one

  Port predicate;
  std::vector<Block> branches;  // for false and for true
  std::vector<int> results;     // the tasks whose values the branches give
};

// Each block starts with the values of the frame's variables.
struct Loop {
  std::vector<int> variables;
  int condition = -1;
  std::vector<int> exits;
  Block test;   // up to the condition
  Block body;   // up to the next values
  Block after;  // up to the Exits
};

// A subgraph as a structured program.
struct Schedule {
  Subgraph graph;
  Block main;
  std::vector<Loop> loops;  // by frame; the first is unused
};

// Turns frames into loops, and Switch and Merge into branches.
Schedule make_schedule(Subgraph graph);

}  // namespace thaw::core
