#pragma once

#include "ir/builder.h"

// Variables that live in a session. Each holds one tensor, which a write replaces and never changes, so what
// was read earlier stays as it was.

namespace thaw::core {

namespace op {
extern const OpDef variable;         // () {name, dtype, shape} -> the session's variable, as a resource
extern const OpDef variable_read;    // (variable) {dtype} -> its tensor
extern const OpDef variable_write;   // (variable, tensor) -> nothing
extern const OpDef variable_is_set;  // (variable) -> whether it has been written
// A read that stands for a TensorFlow 1 reference, whose users each see the variable as it is when they run.
// The importer gives each user a read of its own.
extern const OpDef variable_reference;
}  // namespace op

Val variable(Builder& builder, const std::string& name, DType dtype, const Shape& shape);
Val read_variable(Val variable, DType dtype);
void write_variable(Val variable, Val tensor);

}  // namespace thaw::core
