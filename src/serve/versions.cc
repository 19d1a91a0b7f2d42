#include "serve/versions.h"

#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "base/text.h"
#include "serve/json_writer.h"
#include "vision/picture_files.h"

namespace thaw::core::serve {
namespace {

namespace fs = std::filesystem;

using Folders = std::map<int64_t, std::string, std::greater<>>;

constexpr size_t kMostRecords = 64;
constexpr size_t kMostStampedFiles = 10'000;

// Without hidden ones, which is how copying tools name a file until it is whole.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

Folders numbered_folders(const fs::path& base) {
  Folders folders;
  for (const fs::path& entry : entries_of(base)) {
    const std::string name = entry.filename();
    int64_t number = 0;
    std::error_code error;
    if (name.find_first_not_of("0123456789") == name.npos && fs::is_directory(entry, error) &&
        std::from_chars(name.data(), name.data() + name.size(), number).ec == std::errc()) {
      folders[number] = entry;
    }
  }
  return folders;
}

// The one model file of a version's folder; else the folder, as for a SavedModel or a checkpoint.
std::string model_in(const std::string& folder) {
  std::vector<fs::path> files = entries_of(folder);
  std::erase_if(files, [](const fs::path& file) {
    return !has_ending(file, {".thaw", ".onnx", ".xml", ".h5", ".hdf5", ".keras", ".pb", ".meta"}) ||
           file.filename() == "fingerprint.pb" || file.filename() == "keras_metadata.pb";
  });
  return files.size() == 1 && !has_ending(files[0], {".meta"}) ? files[0].string() : folder;
}

// As nohup.out is when the server is started in the model's folder. Each load would then cause the next.
bool is_own_log(const struct stat& file) {
  struct stat log{};
  return fstat(STDERR_FILENO, &log) == 0 && log.st_dev == file.st_dev && log.st_ino == file.st_ino;
}

// Links are followed, so that pointing one elsewhere is a change.
std::string stamp_of(const std::string& path) {
  std::string stamp;
  std::vector<fs::path> files{path};
  if (has_ending(files[0], {".xml"})) {
    for (const char* weights : {".bin", ".BIN"}) files.push_back(fs::path(path).replace_extension(weights));
  }
  for (size_t i = 0; i < files.size() && i < kMostStampedFiles; ++i) {
    struct stat status{};
    if (stat(files[i].c_str(), &status) != 0 || is_own_log(status)) continue;
    if (S_ISDIR(status.st_mode)) {
      std::ranges::copy(entries_of(files[i]), std::back_inserter(files));
    } else {
      stamp += fmt::format("{} {} {} {} {}.{}\n", files[i].string(), status.st_ino, status.st_mode,
                           status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    }
  }
  return stamp;
}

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

std::string_view error_code(const std::optional<Error>& failure) {
  if (!failure) return "OK";
  if (failure->fault() == Fault::bad_input) return "INVALID_ARGUMENT";
  return failure->fault() == Fault::unsupported ? "UNIMPLEMENTED" : "INTERNAL";
}

}  // namespace

Versions::Versions(const Options& options)
    : options_(options), is_numbered_(!numbered_folders(options.path).empty()) {
  for (const auto& [number, path] : list()) {
    if (try_to_load(number, path, stamp_of(path), [] { return false; })) return;
  }
  require(!records_.empty(), "{}: its versions are gone", printable(options.path));
  Error newest = *records_.begin()->second.failure;
  const std::string prefix = printable(options.name) + ": ";
  const std::string_view cause = newest.what();
  throw Error(newest.fault(), fmt::format("{}: {}", printable(options.path),
                                          cause.substr(cause.starts_with(prefix) ? prefix.size() : 0)));
}

Folders Versions::list() const {
  return is_numbered_ ? numbered_folders(options_.path) : Folders{{1, options_.path}};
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

void Versions::refresh(const ShouldStop& should_stop) {
  const std::map<int64_t, Stamp> earlier = std::exchange(last_seen_, {});
  for (const auto& [number, path] : list()) {
    const Stamp& stamp = last_seen_[number] = stamp_of(path);
    if (number == current_->number() && stamp == current_stamp_) return;
    const auto seen = earlier.find(number);
    const auto tried = records_.find(number);
    const bool is_settled = !stamp.empty() && seen != earlier.end() && seen->second == stamp;
    const bool has_failed = tried != records_.end() && tried->second.failure && tried->second.stamp == stamp;
    if (should_stop() || (is_settled && !has_failed && try_to_load(number, path, stamp, should_stop))) return;
    // An older version takes over only when the one in service has been removed.
    if (number == current_->number()) return;
    if (number < current_->number() && !stamp.empty() && !is_settled) return;
  }
}

bool Versions::try_to_load(int64_t number, const std::string& path, const Stamp& stamp,
                           const ShouldStop& should_stop) {
  note(number, {"LOADING"});
  std::shared_ptr<const Version> version;
  std::optional<Error> failure;
  try {
    version = std::make_shared<Version>(number, is_numbered_ ? model_in(path) : path, options_, should_stop);
    // With nothing else to serve, the next look will load it again.
    require(!current_ || stamp_of(path) == stamp, "its files changed while it was read");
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
    note(number, {"END", failure, stamp});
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
