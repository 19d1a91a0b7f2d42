#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "serve/model_files.h"
#include "serve/version.h"
#include "serve/version_folders.h"

namespace thaw::core::serve {

// Keeps the newest version that loads in service. One thread refreshes, and any may ask.
class Versions {
 public:
  // Throws if no version loads. `options` must outlive it.
  explicit Versions(const Options& options);

  std::shared_ptr<const Version> current() const;
  // The body of TensorFlow Serving's model status, for one version or all; nothing if there is no such one.
  std::optional<std::string> status(std::optional<int64_t> number) const;
  int64_t failed_loads() const { return failed_loads_; }

  // Looks at the files, and loads a version that has not changed since the last look and would be the newest.
  void refresh(const ShouldStop& should_stop);

 private:
  struct Record {
    std::string_view state;
    std::optional<Error> failure;
    Stamp stamp;                  // when it was last tried
    Clock::time_point first_try;  // with that stamp
    Clock::time_point next_try;
  };

  VersionFolders list() const;
  bool try_to_load(int64_t number, const std::string& path, const Stamp& stamp,
                   const ShouldStop& should_stop);
  // Null unless the version failed to load with its files as they are.
  const Record* failure_of(int64_t number, const Stamp& stamp) const;
  void note(int64_t number, Record record);

  const Options& options_;
  ModelFiles files_;
  bool is_numbered_;
  std::map<int64_t, Stamp> last_seen_;
  Stamp current_stamp_;
  std::atomic<int64_t> failed_loads_ = 0;

  mutable std::mutex mutex_;  // guards changes to these two, and reading by any thread but the refresher
  std::shared_ptr<const Version> current_;
  std::map<int64_t, Record, std::greater<>> records_;
};

}  // namespace thaw::core::serve
