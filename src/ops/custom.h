#pragma once

#include <functional>
#include <string>

#include "ir/op.h"

// The ops that a program which embeds Thaw defines for itself.

namespace thaw::core {

struct CustomOp {
  std::string output_arguments;  // as `output_arguments` gives them
  std::function<void(Infer&)> infer;
  std::function<void(KernelCall&)> run;
};

// For the life of the process. Fails if that name is registered already.
void register_custom_op(const std::string& name, CustomOp definition);
// Null if there is none.
const CustomOp* find_custom_op(std::string_view name);

// No attribute that is imported starts with an underscore.
constexpr std::string_view kCustomOpName = "_op";

namespace op {
// (tensors...) -> whatever the registered op gives. It has the TensorFlow node's attributes, and its op's
// name in kCustomOpName.
extern const OpDef custom;
}  // namespace op

}  // namespace thaw::core
