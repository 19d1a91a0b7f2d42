#pragma once

#include <map>
#include <vector>

#include "formats/keras/hdf5/cursor.h"

// The trees and heaps in which HDF5 keeps names, attributes, strings and the places of chunks.

namespace thaw::core::hdf5 {

using Records = std::vector<std::string_view>;

// Each key of the lowest level of a version 1 B-tree, followed by the address that it leads to.
Records old_tree_records(std::string_view file, uint64_t address, uint64_t key_size);

// All records of a version 2 B-tree, in no order.
Records tree_records(std::string_view file, uint64_t address);

// The elements of a fixed array.
Records array_records(std::string_view file, uint64_t address);

// Holds the links or attributes of an object that has many, in the newer format.
class FractalHeap {
 public:
  FractalHeap(std::string_view file, uint64_t address);
  std::string_view object(std::string_view id) const;

 private:
  uint64_t address_of(uint64_t offset) const;

  std::string_view file_;
  uint64_t width_, first_block_size_, largest_direct_size_, root_, root_rows_;
  uint64_t offset_bytes_, length_bytes_;
  std::map<uint64_t, std::string_view> huge_objects_;
};

// Holds the strings of variable length.
class GlobalHeap {
 public:
  static constexpr size_t kReferenceSize = 16;

  explicit GlobalHeap(std::string_view file) : file_(file), allowance_(file) {}
  std::string_view text(std::string_view reference);

 private:
  using Collection = std::map<uint64_t, std::string_view>;

  Collection read_collection(uint64_t address);

  std::string_view file_;
  Allowance allowance_;
  std::map<uint64_t, Collection> collections_;
};

}  // namespace thaw::core::hdf5
