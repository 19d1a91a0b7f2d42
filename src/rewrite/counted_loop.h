#pragma once

#include <unordered_map>

#include "ir/builder.h"

namespace thaw::core {

// A loop without effects that counts its steps from zero up to a limit which it does not change. What its
// body computes from the count alone can be computed before it, for all steps at once.
class CountedLoop {
 public:
  // What a value of the body changes with; each includes those before it.
  enum class Varies : uint8_t { never, with_count, with_state };

  // For a loop that is `suitable`. The builder adds before it. This and `lifted` refuse what they cannot do.
  CountedLoop(const Node& loop, Builder& builder);
  // Also small enough to recurse over.
  static bool is_suitable(const Node& loop);
  static bool is_counter(const Node& loop, size_t variable);

  Val count() const { return count_; }
  Varies varies(const Value* value) const;
  bool is_count(const Value* value) const {
    return !value->producer() && varies(value) == Varies::with_count;
  }
  // Whether anything lifted so far reads a sequence, whose length then bounds the count.
  bool reads_sequence() const { return reads_sequence_; }

  // A value that does not vary with the state, as computed before the loop. If it varies with the count, it
  // has a new first axis of `count()` steps.
  Val lifted(Value* value);
  // The same with at least `rank` other axes, so that it broadcasts as the value does.
  Val lifted(Value* value, int rank);

 private:
  void classify(const Graph& region);
  Val limit_of(const Value* goes_on);
  Val lift(const Node& node, const Value* value);
  Val lift_read(Val sequence, Value* index);
  Val lift_suppression(const Node& node, const Value* value);
  Val lift_elementwise(const Node& node);

  const Node& loop_;
  Builder& builder_;
  Val count_;
  bool reads_sequence_ = false;
  std::unordered_map<const Value*, Varies> inside_;
  std::unordered_map<const Value*, Val> lifted_;
};

// Whether a view gives its operand's matrix or vector unchanged.
bool keeps_shape(const Node& node);

// Of a StridedSlice that takes some neighbouring columns of a matrix, the first; nothing for any other node.
std::optional<int64_t> first_sliced_column(const Node& node);

}  // namespace thaw::core
