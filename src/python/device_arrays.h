#pragma once

#include <nanobind/nanobind.h>

#include "api/engine.h"

// Between tensors on a GPU and other libraries' arrays, through DLPack. All of this needs the GIL.

namespace thaw::core {

namespace nb = nanobind;

// The array's own memory, valid while `keeper` lives; an empty Tensor unless it is on a GPU. Work that its
// library has under way on it is done once `wait_for_lenders` returns.
Tensor borrow_device_array(nb::handle value, const ArraySpec& spec, const Engine& engine, nb::object& keeper);
void wait_for_lenders(const Engine& engine);  // needs no GIL

// An object with __dlpack__, which owns the tensor.
nb::object to_device_array(const Tensor& tensor, const Engine& engine);

}  // namespace thaw::core
