// Follows one axis of a tensor, its rows, back through the nodes that treat each row by itself.
#pragma once

#include <map>
#include <optional>

#include "ir/builder.h"

namespace thaw::core {

// The axis has a known size, of more than 1.
struct Rows {
  Value* value;
  int axis;

  int64_t count() const { return value->type.shape[axis]; }
};

// The rows whose elements these are, or whose largest elements; nothing if the producer does anything else.
std::optional<Rows> selected_from(Rows rows);

// Builds what PickRows of some rows would give, by picking from what they are made of and doing the work
// again on those few.
class RowPicker {
 public:
  enum class Depth : uint8_t {
    out_of_regions,  // as far as the values of the outermost graph
    all_the_way,
  };

  // `picked` is the first result of Candidates, in the outermost graph.
  RowPicker(Builder& builder, Value* picked, Depth depth)
      : builder_(builder), picked_(picked), depth_(depth) {}

  // Whether `all_the_way` would get past the producer.
  static bool can_pass(Rows rows);
  Val pick(Rows rows) { return pick(rows, 0); }

 private:
  Val pick(Rows rows, int steps);
  Val pick_as_is(Rows rows);

  Builder& builder_;
  Value* picked_;
  Depth depth_;
  std::map<std::pair<const Value*, int>, Val> done_;
};

// Whether it is a parameter of, or made in, a graph that is no region. `user` is any graph that can see it.
bool is_outermost(const Value* value, const Graph& user);

}  // namespace thaw::core
