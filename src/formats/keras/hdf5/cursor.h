#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace thaw::core::hdf5 {

constexpr uint64_t kNowhere = UINT64_MAX;  // the address of what has not been written

inline void expect(bool holds) {
  require(holds, "the HDF5 file is damaged or cut short; copy or save it again");
}

// Reads the fields of a structure one after the other. Every byte of a file is read through one.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, uint64_t start = 0) : rest_(bytes) { skip(start); }

  std::string_view take(uint64_t count) {
    expect(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  void skip(uint64_t count) { take(count); }
  // Addresses and lengths have the default width.
  uint64_t number(uint64_t width = 8) {
    uint64_t value = 0;
    expect(width <= sizeof value);
    std::ranges::copy(take(width), reinterpret_cast<char*>(&value));
    return value;
  }
  void skip_signature(std::string_view signature) { expect(take(signature.size()) == signature); }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// Bounds a walk over structures that point to each other. Those of a sound file do not overlap, so they add
// up to no more than its size; a cycle does.
class Allowance {
 public:
  explicit Allowance(std::string_view file) : left_(file.size()) {}

  void spend(uint64_t bytes) {
    expect(bytes <= left_);
    left_ -= bytes;
  }

 private:
  uint64_t left_;
};

inline std::string_view before_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

}  // namespace thaw::core::hdf5
