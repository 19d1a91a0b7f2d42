#include "ops/shared_dims.h"

#include "ops/join.h"
#include "ops/known.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

// Stands for the unknown dimension of that axis, in an integer tensor.
constexpr int64_t tag_of(int axis) { return kUnknownElement + 1 + axis; }

// Runs the ops that rearrange integers on a shape of `x` whose unknown dimensions are tags.
class Tracer {
 public:
  explicit Tracer(const Value* x, bool allows_unknown = false) : x_(x), allows_unknown_(allows_unknown) {}

  // An element that is neither a known number nor a dimension of x is kUnknownElement if that is allowed, and
  // else there is no tensor.
  Tensor elements_of(const Value* value) {
    const Type& type = value->type;
    Tensor traced = trace(value);
    if (traced || !allows_unknown_ || !is_index(type.dtype) || !type.partial_ints()) return traced;
    return Tensor::of_ints(*type.partial_ints(), type.dtype).reshaped(type.shape);
  }

 private:
  Tensor trace(const Value* value) {
    if (const Tensor* known = value->type.known_value()) return *known;
    const Node* node = value->producer();
    if (!node || --nodes_left_ < 0 || !is_index(value->type.dtype) || !value->type.partial_ints()) return {};
    if (node->is(op::shape_of) && node->input(0) == x_) return tagged_shape(value->type.dtype);
    if (node->op().moves == Moves::nothing) return {};
    std::vector<Tensor> inputs;
    for (const Value* input : node->inputs()) {
      const bool is_moved = inputs.empty() || node->op().moves == Moves::all_operands;
      inputs.push_back(is_moved || input->type.known_value() ? elements_of(input) : Tensor{});
      if (!inputs.back()) return {};
    }
    const auto output = std::ranges::find(node->outputs(), value, &std::unique_ptr<Value>::get);
    return evaluate(node->op(), node->attrs(), std::move(inputs))[output - node->outputs().begin()];
  }

  Tensor tagged_shape(DType dtype) const {
    Ints dims(x_->type.shape.begin(), x_->type.shape.end());
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] == kUnknown) dims[axis] = tag_of(axis);
    }
    return Tensor::of_ints(dims, dtype);
  }

  const Value* x_;
  bool allows_unknown_;
  int nodes_left_ = 32;  // shape arithmetic is short, and this bounds the recursion
};

// What the -1 among `entries` stands for; kUnknown unless they hold each unknown dimension of x once.
int64_t leftover(const Shape& x, Ints entries) {
  int64_t elements = 1, taken = 1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x[axis] != kUnknown) {
      elements = multiply_dims(elements, x[axis]);
    } else if (std::erase(entries, tag_of(axis)) != 1) {
      return kUnknown;
    }
  }
  if (std::erase(entries, -1) != 1) return kUnknown;
  for (const int64_t entry : entries) taken = multiply_dims(taken, std::max<int64_t>(entry, 0));
  return elements > 0 && taken > 0 && elements % taken == 0 ? elements / taken : kUnknown;
}

}  // namespace

bool spells_dimension(Val vector, int64_t entry, Val x, int axis) {
  const Tensor traced = x.shape().has_rank() ? Tracer(x.value(), true).elements_of(vector.value()) : Tensor{};
  if (!traced || entry >= traced.size()) return false;
  return traced.to_ints()[entry] == (x.shape()[axis] == kUnknown ? tag_of(axis) : x.shape()[axis]);
}

Val with_wildcard_resolved(Val shape, Val x) {
  const Type& type = shape.type();
  if (!type.is_partial || type.shape.rank() != 1 || std::ranges::count(type.value.to_ints(), -1) != 1)
    return shape;
  const Tensor traced = x.shape().has_rank() ? Tracer(x.value()).elements_of(shape.value()) : Tensor{};
  const int64_t wildcard = traced ? leftover(x.shape(), traced.to_ints()) : kUnknown;
  if (wildcard == kUnknown) return shape;
  Vals dims;
  for (const int64_t entry : traced.to_ints()) {
    dims.push_back(entry < -1 ? dim(x, entry - tag_of(0), DType::int64)
                              : x.builder().constant(Tensor::scalar(entry == -1 ? wildcard : entry)));
  }
  return stack(dims);
}

}  // namespace thaw::core
