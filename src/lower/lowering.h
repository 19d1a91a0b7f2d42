#pragma once

#include <string_view>
#include <vector>

#include "ir/builder.h"

namespace thaw::core {

// One TensorFlow node, as its lowering sees it. Old files leave out attributes that have their default
// value, so read those with a fallback.
struct Call {
  Val operator[](size_t i) const;
  size_t count() const { return inputs.size(); }
  // The inputs from `first` up to `last`.
  Vals range(size_t first, size_t last) const;
  // An input that must be known before the run; refuses the node, naming `what` it is, if it is not.
  const Tensor& known(size_t i, std::string_view what) const;

  bool flag(std::string_view name, bool fallback) const { return attrs.get_or(name, fallback); }
  int64_t integer(std::string_view name, int64_t fallback) const { return attrs.get_or(name, fallback); }
  double real(std::string_view name, double fallback) const { return attrs.get_or(name, fallback); }
  std::string text(std::string_view name, const char* fallback) const {
    return attrs.get_or<std::string>(name, fallback);
  }
  DType dtype(std::string_view name, DType fallback) const { return attrs.get_or(name, fallback); }

  Builder& builder;
  std::string_view op;
  std::string_view name;  // unique in the module, for an op that names a resource after its node
  Vals inputs;            // without the control inputs
  const Attrs& attrs;
  // Inlines the library function that the attribute of this name holds, and gives its results.
  FunctionRef<Vals(std::string_view attribute, const Vals& arguments)> call_function;
};

// How TensorFlow ops become IR. The rule returns a Val or Vals: all the node's outputs, in order.
//   {"Softsign", [](Call& c) { return c[0] / (abs(c[0]) + 1); }},
struct Lowering {
  static constexpr int kAllOutputs = 1 << 20;

  template <typename Rule>
  constexpr Lowering(std::string_view names, Rule /*stateless*/, int main_outputs = kAllOutputs)
      : names(names), lower([](Call& call) { return Vals{Rule{}(call)}; }), main_outputs(main_outputs) {}

  std::string_view names;  // separated by spaces: all versions of an op share one lowering
  Vals (*lower)(Call&);
  int main_outputs;  // the rest, such as batch-norm statistics, are never taken for a model's outputs
};

// Null for an op that has none.
const Lowering* find_lowering(std::string_view op);
// Sorted.
Strings lowered_ops();

}  // namespace thaw::core
