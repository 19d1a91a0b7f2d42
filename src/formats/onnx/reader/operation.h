#pragma once

#include <span>
#include <string_view>

#include "base/text.h"
#include "lower/arrays.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::onnx {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

// One ONNX node, as its rule sees it.
struct Operation {
  Val operator[](size_t i) const;
  // Unset if the node leaves it out.
  Val optional(size_t i) const { return i < inputs.size() ? inputs[i] : Val{}; }
  // The inputs from `first` on, none of which may be left out.
  Vals rest(size_t first = 0) const;
  // Integers that later opsets take as an input, and earlier ones as an attribute; unset without either.
  Val input_or_attribute(size_t i, std::string_view attribute) const;
  // An input of one element as a scalar, or `fallback` of that type.
  Val scalar(size_t i, double fallback, DType dtype) const;
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

  int64_t integer(std::string_view attribute, int64_t fallback) const;
  bool flag(std::string_view attribute, bool fallback = false) const {
    return integer(attribute, fallback) != 0;
  }
  double real(std::string_view attribute, double fallback) const;
  std::string text(std::string_view attribute, const char* fallback) const;
  Ints ints(std::string_view attribute) const;  // empty if it is left out
  DType dtype(std::string_view attribute, DType fallback) const;

  // int64 constants.
  Val index(int64_t number) const;
  Val indices(const Ints& numbers) const;

  Builder& builder;
  std::string_view op;
  std::string_view name;
  int64_t opset;
  Vals inputs;
  std::vector<bool> wanted;  // for each of the node's outputs, whether it has a name
  const Attrs& attrs;
  // Inlines the graph that the attribute of this name holds, and gives its results.
  FunctionRef<Vals(std::string_view attribute, const Vals& arguments)> call_graph;
};

// How ONNX ops become IR. The function returns a Val or Vals: the node's outputs, as far as they are wanted.
//   {"Softsign", [](Operation& n) { return softsign(n[0]); }},
struct OpRule {
  enum Precision : uint8_t {
    as_given,
    widened,  // 16-bit floats compute as float32 throughout, and only the results are rounded
  };

  template <typename Function>
  constexpr OpRule(std::string_view names, Function /*stateless*/, Precision precision = as_given)
      : names(names), lower([](Operation& n) { return Vals{Function{}(n)}; }), precision(precision) {}

  Vals apply(Operation& n) const;

  std::string_view names;  // separated by spaces; one rule serves all versions of an op
  Vals (*lower)(Operation&);
  Precision precision;
};

// Each file of this folder that holds a table of ops defines one of these.
using OpRules = std::span<const OpRule>;
OpRules arithmetic_rules();
OpRules array_rules();
OpRules attention_rules();
OpRules control_flow_rules();
OpRules image_rules();
OpRules indexing_rules();
OpRules network_rules();
OpRules product_rules();
OpRules recurrent_rules();
OpRules reduction_rules();
OpRules sequence_rules();
OpRules signal_rules();

// Null for an op of the default domain that has none.
const OpRule* find_rule(std::string_view op);

}  // namespace thaw::core::onnx
