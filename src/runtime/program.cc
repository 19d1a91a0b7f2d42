#include "runtime/program.h"

#include <unordered_map>
#include <unordered_set>

#include "ops/control.h"

namespace thaw::core {
namespace {

using SlotSet = std::unordered_set<Slot>;

// Adds every slot that the block reads.
void add_reads(const Block& block, Slots& reads) {
  for (const Instruction& instruction : block.instructions) {
    reads.insert(reads.end(), instruction.inputs.begin(), instruction.inputs.end());
    for (const Block& inner : instruction.blocks) add_reads(inner, reads);
  }
  reads.insert(reads.end(), block.results.begin(), block.results.end());
}

Slots reads_of(const Instruction& instruction) {
  Slots reads = instruction.inputs;
  for (const Block& block : instruction.blocks) add_reads(block, reads);
  return reads;
}

// Turns values into slots and nodes into instructions.
class Numberer {
 public:
  explicit Numberer(Program& program) : program_(program) {}

  Block compile(const Graph& graph, const Slots* loop_variables = nullptr) {
    Block block;
    for (size_t i = 0; i < graph.parameters().size(); ++i) {
      const Value* parameter = graph.parameter(i);
      block.parameters.push_back(loop_variables ? slots_[parameter] = (*loop_variables)[i]
                                                : define(parameter));
    }
    for (const Node& node : graph.nodes()) {
      if (node.is(op::constant)) {
        define(node.output());
      } else {
        block.instructions.push_back(compile(node));
      }
    }
    for (const Value* result : graph.results()) block.results.push_back(slot(result));
    return block;
  }

  Slot slot(const Value* value) const { return slots_.at(value); }

 private:
  Instruction compile(const Node& node) {
    Instruction instruction{&node, program_.instruction_count++};
    for (const Value* input : node.inputs()) instruction.inputs.push_back(slot(input));
    for (const auto& output : node.outputs()) instruction.outputs.push_back(define(output.get()));
    for (const auto& region : node.regions())
      instruction.blocks.push_back(compile(*region, &instruction.outputs));
    return instruction;
  }

  Slot define(const Value* value) {
    program_.values.push_back(value);
    return slots_[value] = static_cast<Slot>(program_.values.size() - 1);
  }

  Program& program_;
  std::unordered_map<const Value*, Slot> slots_;
};

// Marks the instructions of a loop's block that would give the same on every step. Returns their outputs.
Slots mark_invariants(Block& block) {
  SlotSet varying(block.parameters.begin(), block.parameters.end());
  Slots kept;
  for (Instruction& instruction : block.instructions) {
    instruction.runs_once =
        instruction.node->effects() == 0 &&
        std::ranges::none_of(reads_of(instruction), [&](Slot s) { return varying.contains(s); });
    if (instruction.runs_once) {
      kept.insert(kept.end(), instruction.outputs.begin(), instruction.outputs.end());
    } else {
      varying.insert(instruction.outputs.begin(), instruction.outputs.end());
    }
  }
  return kept;
}

void find_lifetimes(Block& block, SlotSet owned, const SlotSet& in_arena);

void find_region_lifetimes(Instruction& instruction) {
  if (instruction.node->is(op::while_loop)) {
    for (Block& block : instruction.blocks) {
      const Slots invariants = mark_invariants(block);
      instruction.releases.insert(instruction.releases.end(), invariants.begin(), invariants.end());
    }
    find_lifetimes(instruction.blocks[0], {}, {});
    find_lifetimes(instruction.blocks[1], {instruction.outputs.begin(), instruction.outputs.end()}, {});
  } else {
    // A branch inherits the values that die with it, so that it can update a list in place.
    const SlotSet inherited(instruction.releases.begin(), instruction.releases.end());
    for (Block& block : instruction.blocks) find_lifetimes(block, inherited, {});
  }
}

// Releases, each after its last use, the values of `owned` and those that the block defines.
void find_lifetimes(Block& block, SlotSet owned, const SlotSet& in_arena) {
  for (const Instruction& instruction : block.instructions) {
    for (const Slot output : instruction.outputs) {
      if (!instruction.runs_once && !in_arena.contains(output)) owned.insert(output);
    }
  }
  // Going backwards, the first sight of a value is its last use.
  const auto release_after = [&](const Slots& uses, Slots& releases) {
    std::ranges::copy_if(uses, std::back_inserter(releases),
                         [&](Slot slot) { return owned.erase(slot) > 0; });
  };
  release_after(block.results, block.releases);
  for (auto it = block.instructions.rbegin(); it != block.instructions.rend(); ++it) {
    Instruction& instruction = *it;
    const Slots reads = reads_of(instruction);
    release_after(reads, instruction.releases);
    for (size_t i = 0; i < std::min<size_t>(instruction.inputs.size(), 64); ++i) {
      const Slot input = instruction.inputs[i];
      if (std::ranges::count(reads, input) == 1 && std::ranges::count(instruction.releases, input) == 1) {
        instruction.expiring_inputs |= uint64_t{1} << i;
      }
    }
    if (!instruction.blocks.empty()) find_region_lifetimes(instruction);
    release_after(instruction.outputs, instruction.releases);
  }
  block.unused.assign(owned.begin(), owned.end());
}

}  // namespace

Program::Program(std::unique_ptr<Graph> source, bool uses_arena)
    : graph(std::move(source)), arena(uses_arena ? plan_arena(*graph) : ArenaPlan{}) {
  Numberer numberer(*this);
  main = numberer.compile(*graph);
  for (const Placement& placement : arena.placements) arena_slots.push_back(numberer.slot(placement.value));
  find_lifetimes(main, {main.parameters.begin(), main.parameters.end()},
                 {arena_slots.begin(), arena_slots.end()});
}

}  // namespace thaw::core
