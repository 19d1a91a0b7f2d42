#include "formats/plan/watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace thaw::core::plan {
namespace {

// A write sets the file's time before its bytes arrive, so a test that passes this soon after proves nothing
// for later runs.
constexpr std::chrono::milliseconds kLongestWrite{500};

}  // namespace

Watch::Watch(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), seen_(stamp()) {}

Watch::~Watch() { close(descriptor_); }

Watch::Stamp Watch::stamp() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return {};
  return {status.st_size,
          {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

bool Watch::is_unchanged(const Data& data) {
  const Stamp now = stamp();
  if (now == seen_ && is_trusted_) return true;
  if (now.size != seen_.size) return false;
  if (now.written != seen_.written) writes_end_ = Clock::now() + kLongestWrite;
  seen_ = now;
  is_trusted_ = Clock::now() >= writes_end_;
  return data.is_still_whole();
}

void Watch::require_unchanged(const Data& data) {
  const std::lock_guard lock(mutex_);
  // Even if the bytes come back, a kernel may have packed the wrong ones.
  has_changed_ = has_changed_ || !is_unchanged(data);
  require(
      !has_changed_,
      "the plan was written to while in use; load it again, and replace a plan by renaming another over it");
}

}  // namespace thaw::core::plan
