#include "formats/openvino/writer/ranks.h"

#include "ops/control.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/shape.h"

namespace thaw::core::openvino {
namespace {

constexpr int kFarthestUser = 6;

std::optional<int> needed_rank(const Value& value, int distance);

std::optional<int> rank_for(const Node& user, const Value& value, int distance) {
  if (&user == &user.graph().yield()) {
    const Node* owner = user.graph().parent();
    const bool is_condition = owner && owner->is(op::while_loop) && &owner->region(0) == &user.graph();
    return is_condition ? std::optional(0) : std::nullopt;
  }
  if (user.is(op::unary) || user.is(op::cast)) return needed_rank(*user.output(), distance - 1);
  if (user.is(op::binary)) {
    // The dimensions must come from this operand, unless there are none.
    const std::optional<int> rank = needed_rank(*user.output(), distance - 1);
    return rank == 0 || user.input(user.input(0) == &value ? 1 : 0)->constant() ? rank : std::nullopt;
  }
  if (user.input(0) != &value) return std::nullopt;
  if (user.is(op::if_else)) return 0;
  if (user.is(op::conv) || user.is(op::conv_transpose) || user.is(op::pool))
    return Window::of(user.attrs()).rank() + 2;
  if (!user.is(op::ensure_shape) && !user.is(op::pad)) return std::nullopt;
  const Shape& shape = user.output()->type.shape;
  return shape.has_rank() ? shape.rank() : needed_rank(*user.output(), distance - 1);
}

std::optional<int> needed_rank(const Value& value, int distance) {
  if (distance == 0) return std::nullopt;
  for (const Node* user : value.users()) {
    if (const std::optional<int> rank = rank_for(*user, value, distance)) return rank;
  }
  return std::nullopt;
}

}  // namespace

void settle_input_ranks(Entry& entry) {
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    Value& input = *entry.graph->parameter(i);
    if (input.type.shape.has_rank()) continue;
    const bool has_default = i < entry.defaults.size() && entry.defaults[i];
    const std::optional<int> rank =
        has_default ? entry.defaults[i].rank() : needed_rank(input, kFarthestUser);
    if (rank) input.type.shape = Shape::of_rank(*rank);
  }
}

}  // namespace thaw::core::openvino
