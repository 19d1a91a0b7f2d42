#pragma once

#include <nanobind/nanobind.h>

#include <list>

#include "api/signature.h"

// Between Python's values and tensors. All of this needs the GIL.

namespace thaw::core {

namespace nb = nanobind;

// Names and messages come from files, so they need not be UTF-8; such bytes survive the round trip.
nb::str to_python(std::string_view text);
std::string from_python(nb::handle text);
Strings to_strings(const nb::list& list);

// Makes feeds and destinations of Python's values, and keeps alive the arrays that they borrow.
class FeedReader {
 public:
  FeedReader() = default;
  ~FeedReader();
  FeedReader(const FeedReader&) = delete;
  FeedReader& operator=(const FeedReader&) = delete;

  Tensor read(nb::handle value, const ArraySpec& input);
  // The array's own memory, for a run to write `output` to.
  Tensor lend(nb::handle value, const ArraySpec& output);

 private:
  // An empty Tensor unless `value` is an aligned row-major array of numbers.
  Tensor borrow(nb::handle value, int access = PyBUF_SIMPLE);

  std::list<Py_buffer> borrowed_;
};

// A numpy array that owns the tensor.
nb::object to_numpy(Tensor tensor);

}  // namespace thaw::core
