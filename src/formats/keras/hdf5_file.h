#pragma once

#include "ir/attrs.h"

namespace thaw::core::keras {

// An HDF5 file in memory. Nothing outside those bytes is ever read: links other than plain ones, external and
// virtual storage and filter plugins are refused. Paths are relative to the root, which is "".
class Hdf5File {
 public:
  // `bytes` must outlive it.
  explicit Hdf5File(std::string_view bytes);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  bool has(const std::string& path) const;
  bool has_attribute(const std::string& path, const std::string& name) const;
  // The strings of an attribute; none if it is missing or empty.
  Strings texts(const std::string& path, const std::string& name) const;
  // The only string; empty if the attribute is missing.
  std::string text(const std::string& path, const std::string& name) const;
  Tensor dataset(const std::string& path) const;

 private:
  std::string_view bytes_;
  int64_t file_ = -1;
};

}  // namespace thaw::core::keras
