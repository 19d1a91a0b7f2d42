#pragma once

#include <map>
#include <memory>
#include <vector>

#include "device/memory.h"

namespace thaw::core::device {

// The working memory of one stream. The same requests get the same addresses on every run, which is what lets
// a graph be replayed. A block may be used again at once, as the stream runs its work in order.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  explicit Arena(std::shared_ptr<Memory> memory) : memory_(std::move(memory)) {}

  Tensor allocate(DType dtype, const Shape& shape);
  bool contains(const void* address) const;
  // When nothing is lent and no work is under way: joins the slabs that it has grown by into one.
  void consolidate();

 private:
  struct Slab {
    std::shared_ptr<void> memory;
    size_t bytes;
    std::map<size_t, size_t> gaps;  // sizes by offset
  };

  void add_slab(size_t bytes);
  void give_back(size_t slab, size_t offset, size_t bytes);

  std::shared_ptr<Memory> memory_;
  std::vector<Slab> slabs_;
  size_t total_bytes_ = 0;
  size_t lent_blocks_ = 0;
};

}  // namespace thaw::core::device
