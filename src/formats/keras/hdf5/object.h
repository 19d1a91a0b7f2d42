#pragma once

#include <map>

#include "formats/keras/hdf5/cursor.h"

namespace thaw::core::hdf5 {

// The messages that describe an array. Those that it lacks are empty.
struct Array {
  std::string_view type, space;
  std::string_view layout, filters;  // of a dataset
  std::string_view elements;         // of an attribute
  bool is_external = false;
  bool is_shared = false;  // some message is only a reference to another
};

// A group or a dataset.
struct Object {
  std::map<std::string_view, uint64_t> links;  // kNowhere for a symbolic or external one
  std::map<std::string_view, Array> attributes;
  Array dataset;
};

uint64_t root_address(std::string_view file);
Object read_object(std::string_view file, uint64_t address);

}  // namespace thaw::core::hdf5
