#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/graph.h"
#include "runtime/arena.h"

namespace thaw::core {

// Numbers a value. Regions share the slots of the whole program, so using an outer value costs nothing.
using Slot = int32_t;
using Slots = std::vector<Slot>;

struct Block;

struct Instruction {
  const Node* node = nullptr;
  int index = 0;  // among all the program's instructions
  Slots inputs;
  Slots outputs;
  uint64_t expiring_inputs = 0;  // see KernelCall::Bindings
  Slots releases;                // dead once it has run
  // Loop-invariant: it runs on the first step only, and its outputs live until the loop ends. Unlike
  // hoisting, this never runs an op, which might fail, for a loop that takes no step.
  bool runs_once = false;
  std::vector<Block> blocks;  // one for each region
};

// A compiled graph or region.
struct Block {
  Slots parameters;  // of a loop's regions: the loop's outputs, which hold its variables
  Slots unused;      // dead from the start
  std::vector<Instruction> instructions;
  Slots results;
  Slots releases;  // dead once the results are taken
};

// A graph as flat lists of instructions, with the lifetimes of its values. It assumes no shapes, and places
// in one arena the values whose shapes the graph does know.
struct Program {
  Program(std::unique_ptr<Graph> source, bool uses_arena);

  std::unique_ptr<Graph> graph;
  Block main;
  std::vector<const Value*> values;  // by slot
  int instruction_count = 0;
  ArenaPlan arena;
  std::vector<Slot> arena_slots;  // in the order of `arena.placements`
};

}  // namespace thaw::core
