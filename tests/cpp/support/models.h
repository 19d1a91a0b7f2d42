#pragma once

#include <gmock/gmock.h>

#include <string>

#include "thaw/thaw.h"

// Small models as text, for the tests of the public API.

namespace thaw {

inline constexpr const char* kGraph = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: -1 } } } } }
  node { name: "square" op: "Mul" input: "x" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "same" op: "Identity" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
)";

// Each run adds "step" to a variable, and gives its new value.
inline constexpr const char* kCounter = R"(
  node { name: "step" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "count" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "shape" value { shape { } } } }
  node { name: "zero" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape { } int_val: 0 } } } }
  node { name: "count/Assign" op: "Assign" input: "count" input: "zero" attr { key: "T" value { type: DT_INT32 } } }
  node { name: "total" op: "AssignAdd" input: "count" input: "step" attr { key: "T" value { type: DT_INT32 } } }
)";

// Adds 1 to "x" until it reaches "end", which it never does if that is infinite.
inline constexpr const char* kLoop = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "end" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "one" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1 } } } }
  node { name: "x_in" op: "Enter" input: "x" attr { key: "frame_name" value { s: "f" } } }
  node { name: "end_in" op: "Enter" input: "end" attr { key: "frame_name" value { s: "f" } }
         attr { key: "is_constant" value { b: true } } }
  node { name: "one_in" op: "Enter" input: "one" attr { key: "frame_name" value { s: "f" } }
         attr { key: "is_constant" value { b: true } } }
  node { name: "merge" op: "Merge" input: "x_in" input: "next" }
  node { name: "less" op: "Less" input: "merge" input: "end_in" }
  node { name: "cond" op: "LoopCond" input: "less" }
  node { name: "switch" op: "Switch" input: "merge" input: "cond" }
  node { name: "add" op: "Add" input: "switch:1" input: "one_in" }
  node { name: "next" op: "NextIteration" input: "add" }
  node { name: "y" op: "Exit" input: "switch" }
)";

inline auto throws(Error::Kind kind, const char* words) {
  using ::testing::Property;
  return ::testing::Throws<Error>(
      ::testing::AllOf(Property(&Error::kind, kind), Property(&Error::what, ::testing::HasSubstr(words))));
}

// Runs kCounter on a model or a session.
int32_t add(auto& runner, int32_t step) {
  return runner.run({{"step", Tensor::view(&step, {})}})["total"].template elements<int32_t>()[0];
}

}  // namespace thaw
