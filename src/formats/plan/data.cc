#include "formats/plan/data.h"

#include "base/parallel.h"
#include "base/shape.h"
#include "formats/plan/container.h"

namespace thaw::core::plan {
namespace {

constexpr size_t kReleasedBytes = 16 * kBlockBytes;  // at a time

}  // namespace

std::vector<uint64_t> block_checksums(std::span<const std::string_view> pieces) {
  std::vector<uint64_t> checksums;
  std::string block;
  for (std::string_view piece : pieces) {
    while (!piece.empty()) {
      const std::string_view part = piece.substr(0, kBlockBytes - block.size());
      block += part;
      piece.remove_prefix(part.size());
      if (block.size() < kBlockBytes) break;
      checksums.push_back(checksum(block));
      block.clear();
    }
  }
  if (!block.empty()) checksums.push_back(checksum(block));
  return checksums;
}

Data::Data(std::shared_ptr<const MappedFile> file, std::string_view bytes, std::vector<uint64_t> checksums)
    : file_(std::move(file)), bytes_(bytes), checksums_(std::move(checksums)), is_tested_(checksums_.size()) {
  require(ceil_div(std::ssize(bytes), kBlockBytes) == std::ssize(checksums_),
          "its weights lack their checksums");
}

bool Data::matches(size_t block) const {
  return checksum(bytes_.substr(block * kBlockBytes, kBlockBytes)) == checksums_[block];
}

void Data::test(std::string_view part) const {
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  for (size_t i = offset / kBlockBytes; i * kBlockBytes < offset + part.size(); ++i) {
    if (is_tested_.at(i)) continue;
    if (!matches(i)) fail_damaged("the checksum of its weights is wrong");
    is_tested_[i] = true;
  }
}

void Data::test_and_release(std::string_view part) const {
  if (part.empty()) return;
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t first = offset / kBlockBytes * kBlockBytes;
  const std::string_view blocks = bytes_.substr(first, offset - first + part.size());
  parallel_ranges(ceil_div(std::ssize(blocks), kReleasedBytes), kReleasedBytes,
                  [&](int64_t begin, int64_t end) {
                    for (int64_t i = begin; i < end; ++i) {
                      const std::string_view some = blocks.substr(i * kReleasedBytes, kReleasedBytes);
                      test(some);
                      file_->release(some);
                    }
                  });
  file_->release(blocks);  // the pages that those share
}

bool Data::is_still_whole() const {
  bool is_whole = true;
  for (size_t i = 0; i < checksums_.size() && is_whole; ++i) {
    if (!is_tested_[i]) continue;
    is_whole = matches(i);
    // With the block before it, as the two share a page.
    file_->release(bytes_.substr((i > 0 ? i - 1 : 0) * kBlockBytes, 2 * kBlockBytes));
  }
  return is_whole;
}

}  // namespace thaw::core::plan
