#pragma once

#include <chrono>
#include <string>

#include "base/fork_safe_mutex.h"
#include "formats/plan/data.h"

namespace thaw::core::plan {

// Notices a write to a plan that is mapped. It follows the file, not its name, and a change of the file's
// times, mode, owner or links only makes it test the weights again. It may be used from many threads at once.
class Watch {
 public:
  explicit Watch(const std::string& path);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  // Fails, then and ever after, if what has been read of the file's `data` is no longer what it holds.
  void require_unchanged(const Data& data);

 private:
  using Clock = std::chrono::steady_clock;

  struct Stamp {
    int64_t size = -1;
    std::pair<int64_t, int64_t> written;
    std::pair<int64_t, int64_t> changed;  // in any way; unlike `written`, it cannot be set back
    bool operator==(const Stamp& other) const = default;
  };

  Stamp stamp() const;
  bool is_unchanged(const Data& data);

  int descriptor_;
  ForkSafeMutex mutex_;
  Stamp seen_;
  bool is_trusted_ = true;  // that the weights are whole while the stamp is `seen_`
  Clock::time_point writes_end_;
  bool has_changed_ = false;
};

}  // namespace thaw::core::plan
