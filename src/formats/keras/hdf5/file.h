#pragma once

#include <map>

#include "formats/keras/hdf5/object.h"
#include "ir/attrs.h"

namespace thaw::core::keras {

// An HDF5 file in memory, as far as Keras and h5repack use the format. The HDF5 library is not used, as it
// trusts the sizes and addresses in a file. Nothing outside these bytes is ever read: links other than plain
// ones, and external and virtual storage, are refused. Paths are relative to the root, which is "".
class Hdf5File {
 public:
  // `bytes` must outlive it.
  explicit Hdf5File(std::string_view bytes);

  bool has(const std::string& path) const;
  bool has_attribute(const std::string& path, const std::string& name) const;
  // The strings of an attribute; none if it is missing or empty.
  Strings texts(const std::string& path, const std::string& name) const;
  // The only string; empty if the attribute is missing.
  std::string text(const std::string& path, const std::string& name) const;
  Tensor dataset(const std::string& path) const;

 private:
  const hdf5::Object& object_at(uint64_t address) const;
  // The first gives null if there is none.
  const hdf5::Object* find(std::string_view path) const;
  const hdf5::Object& open(std::string_view path) const;

  std::string_view bytes_;
  uint64_t root_;
  mutable std::map<uint64_t, hdf5::Object> objects_;  // those that have been read, by address
};

}  // namespace thaw::core::keras
