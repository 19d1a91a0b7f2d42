// No rule knows a coding of boxes. Each edge is followed back through whatever moves elements or computes on
// them, so corners, centres and sizes, scaling and clipping are all found, however a library spelled them.
#include "device/box_rules.h"

#include <map>

#include "ops/box_decoding.h"
#include "ops/join.h"
#include "ops/slice.h"
#include "ops/slice_selection.h"
#include "rewrite/match.h"

namespace thaw::core::device {
namespace {

constexpr int kMostDepth = 48;

// An access, by the axes of the tensor that it goes into.
struct Path {
  // Nothing if one axis of the boxes runs over several of the tensor.
  static std::optional<Path> of(const BoxAccess& access, const Shape& grid, const Shape& shape) {
    const PerAxis own = row_major_strides(shape);
    Path path;
    for (int axis = 0; axis < shape.rank(); ++axis)
      path.first[axis] = path.last[axis] = access.offset / own[axis] % shape[axis];
    for (int i = 0; i < grid.rank(); ++i) {
      const int64_t stride = access.strides[i];
      if (stride == 0) continue;
      int axis = 0;
      while (own[axis] > stride) ++axis;
      path.axis_of[i] = axis;
      path.step_of[i] = stride / own[axis];
      path.last[axis] += path.step_of[i] * (grid[i] - 1);
      if (stride % own[axis] != 0 || path.last[axis] >= shape[axis]) return std::nullopt;
    }
    return path;
  }

  // The same elements in another tensor, of which this one is the part that `source` selects.
  BoxAccess into(const BoxAccess& source) const {
    BoxAccess access{source.offset};
    for (int i = 0; i < kMaxRank; ++i) {
      access.offset += first[i] * source.strides[i];
      access.strides[i] = step_of[i] * source.strides[axis_of[i]];
    }
    return access;
  }

  PerAxis first{}, last{};       // the coordinates that it reaches
  PerAxis axis_of{}, step_of{};  // for each axis of the boxes
};

bool is_slice(const Node& node) {
  return node.is(op::slice) || node.is(op::strided_slice) || node.is(op::split);
}

// Where the elements of `value` are in its producer's first operand, if that only picks them.
std::optional<BoxAccess> source_of(const Value& value) {
  const Node& node = *value.producer();
  const Shape &from = node.input(0)->type.shape, &shape = value.type.shape;
  BoxAccess source{0, row_major_strides(from)};
  const auto known = [&](size_t i) { return node.input(i)->type.known_value(); };
  if (node.is(op::split)) {
    const int axis = from.normalize_axis(node.attrs().integer("axis"));
    for (size_t i = 0; node.output(i) != &value; ++i) {
      const int64_t length = node.output(i)->type.shape[axis];
      if (length == kUnknown) return std::nullopt;
      source.offset += length * source.strides[axis];
    }
  } else if (node.is(op::slice) && known(1)) {
    const Ints begins = known(1)->to_ints();
    for (int axis = 0; axis < from.rank(); ++axis) source.offset += begins[axis] * source.strides[axis];
  } else if (node.is(op::strided_slice) && known(1) && known(2) && known(3)) {
    const Selection part = selection_of(node.attrs(), from, *known(1), *known(2), *known(3));
    source = {part.offset, part.strides};
  } else if (const std::optional<Ints> permutation = permutation_of(&node)) {
    const PerAxis strides = source.strides;
    for (int axis = 0; axis < from.rank(); ++axis) source.strides[axis] = strides[(*permutation)[axis]];
  } else if (node.is(op::broadcast_to) || node.is(op::tile)) {
    for (int axis = -from.rank(); axis < 0; ++axis) {
      if (from[axis] != 1 && from[axis] != shape[axis]) return std::nullopt;
    }
    source.strides = broadcast_strides(from, shape.rank());
  } else {
    return std::nullopt;
  }
  return source;
}

// The functions that follow a value give the step that computes it.
class Tracer {
 public:
  Tracer(const Node& root, int axis)
      : graph_(root.graph()), decoding_{root.output()->type.shape, axis}, grid_(decoding_.grid()) {
    for (int64_t edge = 0; edge < BoxDecoding::kEdges; ++edge)
      decoding_.edges.push_back(follow(root.output(), decoding_.place_of(edge), 0));
  }

  bool found_decoding() const {
    return takes_apart_ && decoding_.steps.size() > decoding_.reads.size() && !is_too_long() &&
           operands_.size() <= BoxDecoding::kMostOperands;
  }

  Val build(Builder& builder) const {
    Vals operands;
    for (Value* operand : operands_) operands.emplace_back(builder, operand);
    return builder.add(op::decode_boxes, operands, decoding_.to_attrs());
  }

 private:
  bool is_too_long() const { return decoding_.steps.size() > BoxDecoding::kMostSteps; }

  int64_t follow(Value* value, const BoxAccess& access, int depth) {
    if (is_too_long()) return 0;
    if (const auto found = steps_.find({value, access}); found != steps_.end()) return found->second;
    const std::optional<int64_t> step = depth < kMostDepth ? pass(*value, access, depth + 1) : std::nullopt;
    return steps_[{value, access}] = step ? *step : read(value, access);
  }

  int64_t read(Value* value, const BoxAccess& access) {
    const int64_t operand = std::ranges::find(operands_, value) - operands_.begin();
    if (operand == std::ssize(operands_)) operands_.push_back(value);
    decoding_.reads.push_back({operand, access});
    return add({.index = std::ssize(decoding_.reads) - 1});
  }

  int64_t add(const FormulaStep& step) {
    decoding_.steps.push_back(step);
    return std::ssize(decoding_.steps) - 1;
  }

  // Through the producer; nothing if the value must be read.
  std::optional<int64_t> pass(const Value& value, const BoxAccess& access, int depth) {
    const Node* node = value.producer();
    const auto has_shape = [](const Value* input) { return input->type.shape.is_static(); };
    if (!node || &node->graph() != &graph_ || node->inputs().empty() ||
        node->input(0)->type.dtype != DType::float32 || !std::ranges::all_of(node->inputs(), has_shape))
      return std::nullopt;
    if (node->op().is_view) return follow(node->input(0), access, depth);
    const std::optional<Path> path = Path::of(access, grid_, value.type.shape);
    if (const FormulaSteps steps = steps_of(*node); !steps.empty())
      return pass_arithmetic(*node, steps, access, path, depth);
    if (!path) return std::nullopt;
    if (node->is(op::concat) || node->is(op::stack)) return pass_join(*node, *path, depth);
    if (node->is(op::decode_boxes)) return pass_decoding(*node, *path, depth);
    const std::optional<BoxAccess> source = source_of(value);
    if (!source || std::ranges::min(path->into(*source).strides) < 0) return std::nullopt;
    takes_apart_ |= is_slice(*node);
    return follow(node->input(0), path->into(*source), depth);
  }

  std::optional<int64_t> pass_arithmetic(const Node& node, const FormulaSteps& steps, const BoxAccess& access,
                                         const std::optional<Path>& path, int depth) {
    const Shape& shape = node.output()->type.shape;
    std::vector<BoxAccess> accesses;
    for (const Value* input : node.inputs()) {
      const Shape& from = input->type.shape;
      if (from.size() == shape.size()) {
        accesses.push_back(access);
      } else if (from.size() == 1) {
        accesses.emplace_back();
      } else if (path) {
        accesses.push_back(path->into({0, broadcast_strides(from, shape.rank())}));
      } else {
        return std::nullopt;
      }
    }
    return copy(steps, std::ssize(steps) - 1,
                [&](int64_t i) { return follow(node.input(i), accesses[i], depth); });
  }

  std::optional<int64_t> pass_join(const Node& node, const Path& path, int depth) {
    Shape part = node.output()->type.shape;
    const int axis = part.normalize_axis(node.attrs().integer("axis"));
    int64_t begin = 0;
    for (Value* input : node.inputs()) {
      part.set(axis, node.is(op::stack) ? 1 : input->type.shape[axis]);
      if (path.first[axis] >= begin && path.last[axis] < begin + part[axis]) {
        const PerAxis strides = row_major_strides(part);
        return follow(input, path.into({-begin * strides[axis], strides}), depth);
      }
      begin += part[axis];
    }
    return std::nullopt;
  }

  std::optional<int64_t> pass_decoding(const Node& node, const Path& path, int depth) {
    const BoxDecoding earlier = BoxDecoding::of(node.attrs());
    const int64_t edge = path.first[earlier.axis];
    if (edge != path.last[earlier.axis]) return std::nullopt;
    takes_apart_ = true;
    return copy(earlier.steps, earlier.edges[edge], [&](int64_t i) {
      return follow(node.input(earlier.reads[i].operand), path.into(earlier.reads[i].access), depth);
    });
  }

  // Adds the steps that `last` needs, unless equal ones are there.
  int64_t copy(const FormulaSteps& steps, int64_t last, FunctionRef<int64_t(int64_t)> operand) {
    std::vector<bool> is_needed(last + 1);
    is_needed[last] = true;
    for (int64_t i = last; i >= 0; --i) {
      for (const int64_t argument : steps[i].arguments) {
        if (is_needed[i] && argument != FormulaStep::kNone) is_needed[argument] = true;
      }
    }
    Ints copies(last + 1);
    for (int64_t i = 0; i <= last; ++i) {
      if (!is_needed[i]) continue;
      FormulaStep step = steps[i];
      for (int64_t& argument : step.arguments) {
        if (argument != FormulaStep::kNone) argument = copies[argument];
      }
      copies[i] = step.kind == FormulaStep::operand ? operand(step.index) : add_once(step);
    }
    return copies[last];
  }

  int64_t add_once(const FormulaStep& step) {
    const auto found = std::ranges::find_if(decoding_.steps, [&](const FormulaStep& other) {
      return step.kind == FormulaStep::combine && other.kind == step.kind &&
             other.function == step.function && other.arguments == step.arguments;
    });
    return found != decoding_.steps.end() ? found - decoding_.steps.begin() : add(step);
  }

  const Graph& graph_;
  BoxDecoding decoding_;
  Shape grid_;
  std::vector<Value*> operands_;
  std::map<std::pair<const Value*, BoxAccess>, int64_t> steps_;
  bool takes_apart_ = false;
};

Replacement gather_decoding(Node& node, Builder& builder) {
  const Shape& shape = node.output()->type.shape;
  if (node.output()->type.dtype != DType::float32 || !shape.is_static() || shape.size() == 0 ||
      shape.rank() > BoxDecoding::kMostRank)
    return {};
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != BoxDecoding::kEdges) continue;
    if (const Tracer tracer(node, axis); tracer.found_decoding()) return tracer.build(builder);
  }
  return {};
}

Replacement extend_decoding(Node& node, Builder& builder) {
  const auto is_decoded = [&](const Value* input) { return private_producer(input, node, op::decode_boxes); };
  return std::ranges::any_of(node.inputs(), is_decoded) ? gather_decoding(node, builder) : Replacement{};
}

}  // namespace

Rules box_decoding_rules() {
  Rules rules;
  for (const OpDef* root : {&op::concat, &op::stack})
    rules.push_back({"gather_decoding", root, gather_decoding});
  for (const OpDef* root : {&op::transpose, &op::unary, &op::binary, &op::activation})
    rules.push_back({"extend_decoding", root, extend_decoding});
  return rules;
}

}  // namespace thaw::core::device
