#pragma once

#include "base/shape.h"
#include "formats/keras/hdf5/object.h"

namespace thaw::core::hdf5 {

constexpr uint64_t kMostExpansion = 1100;  // deflate cannot pack tighter than 1032 to 1

struct Extent {
  Shape shape;
  std::string_view largest;  // the dimensions that it may grow to, if it says so
  uint64_t element_size = 0;
};

// Fails unless the elements fit in that many bytes.
void require_held(const Extent& extent, uint64_t bytes);

// Unpacks the chunks of a dataset into its row-major elements. Every one of them must have been written.
void read_chunks(std::string_view file, const Array& dataset, const Extent& extent, char* elements);

}  // namespace thaw::core::hdf5
