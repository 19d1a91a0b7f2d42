#pragma once

#include <cstddef>
#include <memory>

namespace thaw::core {

constexpr size_t kCacheLine = 64;

// Uninitialised memory; all but small blocks start on a cache line. Fails, before it touches any page, on
// a size that this machine does not have.
std::shared_ptr<void> allocate_bytes(size_t bytes);

class BlockStock;

// Recycles large blocks, which the system would otherwise unmap and fault in again on every run. A block
// returns when its last owner lets go, on any thread, and may outlive the pool.
class BufferPool {
 public:
  BufferPool();
  std::shared_ptr<void> allocate(size_t bytes) const;

 private:
  std::shared_ptr<BlockStock> stock_;
};

}  // namespace thaw::core
