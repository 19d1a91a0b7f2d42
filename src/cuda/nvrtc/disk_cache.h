#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace thaw::core::device::cuda {

// Binaries from earlier runs, one a file. Any thread and any number of processes may share a folder.
class DiskCache {
 public:
  // $XDG_CACHE_HOME/thaw, else ~/.cache/thaw, else nothing.
  static std::string usual_folder();

  // It keeps nothing unless the folder can be made, and only this user can write to it: it holds code.
  explicit DiskCache(std::string folder, uint64_t most_bytes = 64 << 20);

  // What `make` gave for this key, now or earlier. The entries that were used longest ago give way to it.
  std::string get(std::string_view key, FunctionRef<std::string()> make) const;

 private:
  void trim() const;

  std::string folder_;
  uint64_t most_bytes_;
};

}  // namespace thaw::core::device::cuda
