#pragma once

#include "formats/keras/layer.h"
#include "ops/reduce.h"

// Nodes of a model that stand for a Python function: TensorFlow's in Keras 2, and keras.ops in Keras 3.

namespace thaw::core::keras {

class Invocation;

// How a function becomes IR. The rule returns a Val or Vals.
//   {"math.reduce_sum", "input_tensor axis keepdims", [](Invocation& f) { return ...; }},
struct Function {
  template <typename Rule>
  constexpr Function(std::string_view names, std::string_view parameters, Rule /*stateless*/)
      : names(names), parameters(parameters), lower([](Invocation& f) { return Vals{Rule{}(f)}; }) {}
  // Functions that share a rule. Each name may be followed by ":" and the TensorFlow op that does the work.
  constexpr Function(std::string_view names, std::string_view parameters, Vals (*lower)(Invocation&))
      : names(names), parameters(parameters), lower(lower) {}

  std::string_view names;       // separated by spaces
  std::string_view parameters;  // likewise, in the order of the positional arguments
  Vals (*lower)(Invocation&);
};

using Functions = std::span<const Function>;

// One call of a function, with its arguments bound to the parameters.
class Invocation {
 public:
  // Refuses a function that is not among `functions`, and an argument that its rule does not know.
  // `settings` are further keyword arguments.
  static Vals lower(Layer& layer, Functions functions, std::string_view name, const Config& settings = {});

  // Null where the argument is left out.
  Config operator[](std::string_view parameter) const { return arguments_[parameter]; }
  Config at(size_t position) const { return arguments_.at(position); }
  size_t count() const { return arguments_.size(); }

  // A tensor of the model as it is; a plain value as `dtype`, if given; a list of both, stacked.
  Val tensor(const Config& argument, std::optional<DType> dtype = {}) const;
  Val x() const { return tensor(at(0)); }
  // Each item of a list, with plain values in the type of the first tensor among them.
  Vals tensors(const Config& list) const;
  // A vector of sizes or axes, which may be given as one number.
  Val vector(std::string_view parameter) const;
  DType dtype(DType fallback) const { return (*this)["dtype"] ? (*this)["dtype"].dtype() : fallback; }
  // The axes in "axis", or all that `x` has.
  Ints axes(Val x) const;
  // Along those, minding "keepdims".
  Val reduced(Reduction function, Val x) const;
  Val variance(Val x) const;
  // Runs `op`, and gives its first output.
  Val apply(const Vals& inputs, const Attrs& attrs = {}) const;

  Layer& layer;
  Builder& builder;
  std::string_view op;  // what follows the name in the table

 private:
  Invocation(Layer& layer, std::string_view op, Config arguments);

  Config arguments_;
};

// Recipes for both kinds.

// Python's x[key], with integers, slices, None and the ellipsis.
Val subscript(const Invocation& f, Val x, const Config& key);
// Runs `along_last` with `axis` moved to the end.
Val along_axis(Val x, int64_t axis, FunctionRef<Val(Val)> along_last);
// numpy's, with one count for all elements.
Val repeat(Val x, const Config& count, const Config& axis);
// numpy's, by a number of axes or two lists of them.
Val tensordot(Val a, Val b, const Config& axes);
// The values and the indices of a stable sort along an axis.
Vals sorted_along(Val x, int64_t axis, bool is_descending);

}  // namespace thaw::core::keras
