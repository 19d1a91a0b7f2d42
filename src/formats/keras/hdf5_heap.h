#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace thaw::core::keras {

// The strings of variable length in an HDF5 file with 8-byte offsets. The library trusts their indices and
// sizes, and crashes on damaged ones, so they are looked up here.
class GlobalHeap {
 public:
  static constexpr size_t kReferenceSize = 16;

  explicit GlobalHeap(std::string_view file) : file_(file) {}
  std::string_view text(std::string_view reference);

 private:
  void read_collection(uint64_t address);

  std::string_view file_;
  uint64_t address_ = 0;
  std::map<uint64_t, std::string_view> objects_;  // of the collection at that address
};

[[noreturn]] void fail_damaged_hdf5();

}  // namespace thaw::core::keras
