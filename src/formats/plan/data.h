#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"

// The part of a plan that holds its tensors, and what guards it against damage.

namespace thaw::core::plan {

constexpr size_t kBlockBytes = size_t{64} << 10;  // that one checksum covers
// Data up to this size is copied, so that a quick model never has to look at its file again.
constexpr size_t kMostCopiedBytes = size_t{1} << 20;

// Of the data that these pieces make up.
std::vector<uint64_t> block_checksums(std::span<const std::string_view> pieces);

// Knows which blocks have passed their test. It may be used from many threads at once.
class Data {
 public:
  Data(std::shared_ptr<const MappedFile> file, std::string_view bytes, std::vector<uint64_t> checksums);

  const std::shared_ptr<const MappedFile>& file() const { return file_; }
  std::string_view bytes() const { return bytes_; }
  bool is_copied() const { return bytes_.size() <= kMostCopiedBytes; }

  // Both fail unless the blocks that `part` touches are whole. The first is for a little that is about to be
  // read; the second uses every thread, and keeps none of the pages.
  void test(std::string_view part) const;
  void test_and_release(std::string_view part) const;
  // Whether the blocks that have passed would pass again.
  bool is_still_whole() const;

 private:
  bool matches(size_t block) const;

  std::shared_ptr<const MappedFile> file_;
  std::string_view bytes_;
  std::vector<uint64_t> checksums_;
  mutable std::vector<std::atomic<bool>> is_tested_;
};

}  // namespace thaw::core::plan
