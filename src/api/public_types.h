#pragma once

#include "base/tensor.h"
#include "thaw/thaw.h"

// Between the types of thaw/thaw.h and the internal ones.

namespace thaw {

// The public enumeration is the start of the internal one.
static_assert(static_cast<int>(DType::string) == static_cast<int>(core::DType::string));

core::DType to_core(DType dtype);
DType to_public(core::DType dtype);
// Nothing for an unknown rank.
std::optional<Shape> to_public(const core::Shape& shape);
// It shares the elements, and owns them if `tensor` does.
Tensor to_public(const core::Tensor& tensor);
core::Tensor borrow(const Tensor& tensor);

Error to_public(const core::Error& error);
core::Error to_core(const Error& error);

// Calls `work`, and throws the public Error in place of the internal one.
template <typename Work>
auto translating(const Work& work) {
  try {
    return work();
  } catch (const core::Error& error) {
    throw to_public(error);
  }
}

// The friend of the public classes, whose constructors are private.
struct detail::Access {
  template <typename T, typename... Arguments>
  static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace thaw
