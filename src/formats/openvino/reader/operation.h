#pragma once

#include <map>

#include "base/text.h"
#include "formats/openvino/reader/network.h"
#include "lower/arrays.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::openvino {

// The values of a body's Parameter layers.
using Arguments = std::map<size_t, Val>;
// Inlines a body, and gives what is at those ports.
using CallBody = FunctionRef<Vals(const Network& body, const Arguments& arguments, const Ports& results)>;

// As on OpenVINO's CPU, 16-bit floats compute as float32.
constexpr DType computed_type(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16 ? DType::float32 : dtype;
}

// One layer, as its rule sees it. An attribute without a fallback must be there.
struct Operation {
  Val operator[](size_t i) const;
  Val optional(size_t i) const { return i < inputs.size() ? inputs[i] : Val{}; }
  // An input of integers as an int64 vector; and its elements, which must be known before the run.
  Val vector(size_t i) const;
  Ints fixed(size_t i, std::string_view what) const;
  // An input of one element as a scalar, or `fallback` of that type.
  Val scalar(size_t i, double fallback, DType dtype) const;

  bool has(const char* attribute) const { return !data().attribute(attribute).empty(); }
  int64_t integer(const char* attribute, std::optional<int64_t> fallback = {}) const;
  double real(const char* attribute, std::optional<double> fallback = {}) const;
  bool flag(const char* attribute, bool fallback = false) const;
  // In lower case. It is one of `choices`, which are separated by spaces; by default the first.
  std::string choice(const char* attribute, std::string_view choices) const;
  DType dtype(const char* attribute, DType fallback) const;
  // These are empty if it is left out.
  Ints ints(const char* attribute) const;
  std::vector<double> reals(const char* attribute) const;
  pugi::xml_node data() const { return layer.xml.child("data"); }

  // int64 constants.
  Val index(int64_t number) const { return builder.constant(Tensor::scalar(number)); }
  Val indices(const Ints& numbers) const { return builder.ints(numbers, DType::int64); }

  Builder& builder;
  const Layer& layer;
  int64_t opset;
  Vals inputs;
  CallBody call_body;
};

// How OpenVINO's ops become IR. The function returns a Val or Vals.
struct OpRule {
  template <typename Function>
  constexpr OpRule(std::string_view names, Function /*stateless*/)
      : names(names), lower([](const Operation& n) { return Vals{Function{}(n)}; }) {}

  std::string_view names;  // separated by spaces; one rule serves all versions of an op
  Vals (*lower)(const Operation&);
};

// Each file of this folder that holds a table of ops defines one of these.
using OpRules = std::span<const OpRule>;
OpRules arithmetic_rules();
OpRules array_rules();
OpRules control_flow_rules();
OpRules detection_rules();
OpRules indexing_rules();
OpRules normalization_rules();
OpRules prior_rules();
OpRules recurrent_rules();
OpRules window_rules();

// In any letter case, as OpenVINO does; null if there is none.
const OpRule* find_rule(const std::string& type);

}  // namespace thaw::core::openvino
