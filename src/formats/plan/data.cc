#include "formats/plan/data.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/parallel.h"
#include "base/shape.h"
#include "formats/plan/container.h"

namespace thaw::core::plan {
namespace {

constexpr size_t kReleasedBytes = 16 * kBlockBytes;  // at a time

class Watch {
 public:
  explicit Watch(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), first_(version()) {}
  ~Watch() { close(descriptor_); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  bool has_changed() const { return version() != first_; }

 private:
  std::array<int64_t, 3> version() const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) return {};
    return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  }

  int descriptor_;
  std::array<int64_t, 3> first_;
};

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

void Data::test(std::string_view part) const {
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  for (size_t i = offset / kBlockBytes; i * kBlockBytes < offset + part.size(); ++i) {
    if (is_tested_.at(i)) continue;
    if (checksum(bytes_.substr(i * kBlockBytes, kBlockBytes)) != checksums_[i])
      fail_damaged("the checksum of its weights is wrong");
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

std::function<void()> watch_file(const std::string& path) {
  return [watch = std::make_shared<const Watch>(path)] {
    require(!watch->has_changed(),
            "the plan was written to while in use; load it again, and replace a plan by renaming another "
            "over it");
  };
}

}  // namespace thaw::core::plan
