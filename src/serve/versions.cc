#include "serve/versions.h"

#include "base/text.h"
#include "serve/json_writer.h"

namespace thaw::core::serve {
namespace {

constexpr size_t kMostRecords = 64;
constexpr Clock::duration kShortestPause = std::chrono::seconds(1);  // before a failed load is tried again
constexpr Clock::duration kLongestPause = std::chrono::hours(1);

void announce(const Version& version) {
  const Options& options = version.options();
  Strings names = version.engine().signature_names();
  if (names.empty()) names.emplace_back();
  for (const std::string& name : names) {
    const auto& obstacle = version.obstacle_to_batching(version.engine().signature(name));
    const std::string which = names.size() > 1 ? " for the signature " + quote(name) : "";
    if (options.batches && obstacle)
      options.log(fmt::format("requests{} are not batched: {}", which, *obstacle));
  }
  options.log(fmt::format("version {} is ready", version.number()));
}

// A lack of memory, or a file that could not be read just then, is the same Fault as a broken file. So both
// are tried again, after as long as they have been failing.
Clock::time_point next_try(const Error& failure, Clock::time_point first_try) {
  if (failure.fault() == Fault::unsupported) return Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  return now + std::clamp(now - first_try, kShortestPause, kLongestPause);
}

std::string_view error_code(const std::optional<Error>& failure) {
  if (!failure) return "OK";
  if (failure->fault() == Fault::bad_input) return "INVALID_ARGUMENT";
  return failure->fault() == Fault::unsupported ? "UNIMPLEMENTED" : "INTERNAL";
}

}  // namespace

Versions::Versions(const Options& options)
    : options_(options),
      files_({options.engine.import.weights, options.labels_path, options.engine.detections.anchors}),
      is_numbered_(has_versions(options.path)) {
  for (const auto& [number, path] : list()) {
    if (try_to_load(number, path, files_.stamp(path), [] { return false; })) return;
  }
  require(!records_.empty(), "{}: its versions are gone", printable(options.path));
  Error newest = *records_.begin()->second.failure;
  const std::string prefix = printable(options.name) + ": ";
  const std::string_view cause = newest.what();
  throw Error(newest.fault(), fmt::format("{}: {}", printable(options.path),
                                          cause.substr(cause.starts_with(prefix) ? prefix.size() : 0)));
}

VersionFolders Versions::list() const {
  return is_numbered_ ? numbered_folders(options_.path) : VersionFolders{{1, options_.path}};
}

std::shared_ptr<const Version> Versions::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

std::optional<std::string> Versions::status(std::optional<int64_t> number) const {
  const std::lock_guard lock(mutex_);
  Strings entries;
  for (const auto& [own, record] : records_) {
    if (number && *number != own) continue;
    std::string message;
    write_text(message, record.failure ? record.failure->what() : "");
    // A version that is being replaced under its own number goes on serving.
    const bool serves = own == current_->number();
    entries.push_back(fmt::format(
        R"({{"version": "{}", "state": "{}", "status": {{"error_code": "{}", "error_message": {}}}}})", own,
        serves ? "AVAILABLE" : record.state, error_code(record.failure), message));
  }
  if (entries.empty()) return std::nullopt;
  return fmt::format("{{\"model_version_status\": [{}]}}\n", join(entries));
}

void Versions::note(int64_t number, Record record) {
  const std::lock_guard lock(mutex_);
  records_.insert_or_assign(number, std::move(record));
  if (records_.size() <= kMostRecords) return;
  auto oldest = std::prev(records_.end());
  while (oldest->first == number || (current_ && oldest->first == current_->number())) --oldest;
  records_.erase(oldest);
}

const Versions::Record* Versions::failure_of(int64_t number, const Stamp& stamp) const {
  const auto found = records_.find(number);
  return found != records_.end() && found->second.failure && found->second.stamp == stamp ? &found->second
                                                                                          : nullptr;
}

void Versions::refresh(const ShouldStop& should_stop) {
  const std::map<int64_t, Stamp> earlier = std::exchange(last_seen_, {});
  for (const auto& [number, path] : list()) {
    const Stamp& stamp = last_seen_[number] = files_.stamp(path);
    if (number == current_->number() && stamp == current_stamp_) {
      if (records_.at(number).failure) note(number, {"END"});  // a broken replacement was taken back
      return;
    }
    const auto seen = earlier.find(number);
    const bool is_settled = !stamp.empty() && seen != earlier.end() && seen->second == stamp;
    const Record* failed = failure_of(number, stamp);
    const bool is_due = !failed || Clock::now() >= failed->next_try;
    if (should_stop() || (is_settled && is_due && try_to_load(number, path, stamp, should_stop))) return;
    // An older version takes over only when the one in service has been removed.
    if (number == current_->number()) return;
    if (number < current_->number() && !stamp.empty() && !is_settled) return;
  }
}

bool Versions::try_to_load(int64_t number, const std::string& path, const Stamp& stamp,
                           const ShouldStop& should_stop) {
  const Record* failed = failure_of(number, stamp);
  const Clock::time_point first_try = failed ? failed->first_try : Clock::now();
  if (!failed) note(number, {"LOADING"});
  std::shared_ptr<const Version> version;
  std::optional<Error> failure;
  try {
    version = std::make_shared<Version>(number, is_numbered_ ? model_in(path) : path, options_, should_stop);
    // With nothing else to serve, the next look will load it again.
    require(!current_ || files_.stamp(path) == stamp, "its files changed while it was read");
    if (current_ && number >= current_->number()) version->require_as_sound_as(*current_);
  } catch (const Error& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure = Error(Fault::internal, error.what());
  }
  if (failure) {
    if (is_numbered_ || current_)
      options_.log(fmt::format("version {} did not load: {}", number, failure->what()));
    ++failed_loads_;
    note(number, {"END", failure, stamp, first_try, next_try(*failure, first_try)});
    return false;
  }
  announce(*version);
  current_stamp_ = stamp;
  const std::lock_guard lock(mutex_);
  records_[number] = {"END"};  // for when another takes its place
  current_.swap(version);      // so the old one is freed after the lock
  return true;
}

}  // namespace thaw::core::serve
