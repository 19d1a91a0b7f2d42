#pragma once

#include <string>
#include <string_view>

namespace thaw::core {

// A copy of some bytes that has a path, so that whatever reads a file can read them. It is on no disk, and a
// mapping of it stays valid after this is destroyed.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path() const;

 private:
  int descriptor_;
};

}  // namespace thaw::core
