#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <list>

#include "api/engine.h"

// Between Python's values and tensors. All of this needs the GIL.

namespace thaw::core {

namespace nb = nanobind;

// Names and messages come from files, so they need not be UTF-8; such bytes survive the round trip.
nb::str to_python(std::string_view text);
std::string from_python(nb::handle text);
Strings to_strings(const nb::list& list);
nb::dlpack::dtype to_dlpack(DType dtype);
// Keeps the tensor's elements alive.
nb::capsule share_owner(const Tensor& tensor);
// The slow paths are written in Python, in thaw._arrays.
nb::object call_helper(const char* name, const nb::tuple& arguments);

// Makes feeds and destinations of Python's values, and keeps alive the arrays that they borrow.
class FeedReader {
 public:
  explicit FeedReader(const Engine& engine) : engine_(engine) {}
  ~FeedReader();
  FeedReader(const FeedReader&) = delete;
  FeedReader& operator=(const FeedReader&) = delete;

  Tensor read(nb::handle value, const ArraySpec& input);
  // The array's own memory, for a run to write `output` to.
  Tensor lend(nb::handle value, const ArraySpec& output);
  // Waits for what other libraries are still doing to arrays on the GPU. It needs no GIL.
  void wait() const;

 private:
  Tensor borrow_from_device(nb::handle value, const ArraySpec& spec);
  // An empty Tensor unless `value` is an aligned row-major array of numbers.
  Tensor borrow(nb::handle value, int access = PyBUF_SIMPLE);

  const Engine& engine_;
  std::list<Py_buffer> borrowed_;
  std::vector<nb::object> on_device_;
};

// A numpy array that owns the tensor.
nb::object to_numpy(Tensor tensor);

}  // namespace thaw::core
