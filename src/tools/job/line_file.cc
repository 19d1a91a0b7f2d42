#include "tools/job/line_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

constexpr std::string_view kByteOrderMark = "\uFEFF";
constexpr size_t kResidentBytes = 64 << 10;  // of a file that is being read
constexpr size_t kHugePage = 2 << 20;        // the most that the system maps around a byte that is read
constexpr std::chrono::seconds kSyncInterval{5};

bool ends_line(char byte) { return byte == '\n' || byte == '\r'; }

}  // namespace

LineFile::LineFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  is_created_ = stat(path_.c_str(), &status) != 0;
  require(is_created_ || S_ISREG(status.st_mode), "cannot write {}: it is {}", quote(path_),
          S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_to_write(errno);
  try {
    lock();
  } catch (const Error&) {
    close(descriptor_);
    throw;
  }
  size_ = lseek(descriptor_, 0, SEEK_END);
}

LineFile::~LineFile() {
  if (is_created_ && size_ == 0 && is_at_path()) unlink(path_.c_str());
  close(descriptor_);
}

// The system drops the lock with the process, so a kill leaves nothing stale.
void LineFile::lock() {
  const bool is_locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  if (!is_locked && errno != EWOULDBLOCK) fail_to_write(errno);
  require(is_locked && is_at_path(), "another run is writing {}; wait for it, or choose another file",
          quote(path_));
}

bool LineFile::is_at_path() const {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

void LineFile::read(FunctionRef<void(const Row&)> visit) {
  const auto file = MappedFile::open(path_);
  const std::string_view bytes = file->bytes().substr(0, file->bytes().find_last_not_of('\0') + 1);
  size_ = bytes.size();
  text_start_ = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  size_t released = 0;
  for (size_t offset = text_start_, number = 1; offset < size_; ++number) {
    const size_t end = std::find_if(bytes.begin() + offset, bytes.end(), ends_line) - bytes.begin();
    const std::string_view text = trimmed(bytes.substr(offset, end - offset));
    if (!text.empty()) visit({number, offset, text});
    if (bytes.substr(end).starts_with("\r\n")) {
      line_end_ = "\r\n";
    } else if (end < size_) {
      line_end_ = "\n";
    }
    offset = end + line_end_.size();
    if (end - released < kResidentBytes) continue;
    released = released / kHugePage * kHugePage;
    file->release(bytes.substr(released, end - released));
    released = end;
  }
}

void LineFile::mend(size_t offset) {
  size_ = std::min(size_, offset);
  const auto size = static_cast<off_t>(size_);
  if (lseek(descriptor_, 0, SEEK_END) != size && ftruncate(descriptor_, size) != 0) fail_to_write(errno);
  char last = '\n';
  if (size_ > text_start_ && pread(descriptor_, &last, 1, size - 1) != 1) fail_to_write(errno);
  if (last != '\n') write(last == '\r' ? "\n" : line_end_);
}

void LineFile::append(std::string line) {
  write(line.replace(line.size() - 1, 1, line_end_));
  if (Clock::now() - synced_ >= kSyncInterval) sync();
}

void LineFile::write(std::string_view bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written > 0) rest.remove_prefix(written);
    if (written >= 0 || errno == EINTR) continue;
    const int error = errno;
    // If this fails too, the next run drops the torn line.
    [[maybe_unused]] const int status = ftruncate(descriptor_, static_cast<off_t>(size_));
    fail_to_write(error);
  }
  size_ += bytes.size();
}

void LineFile::sync() {
  if (fdatasync(descriptor_) != 0) fail_to_write(errno);
  require(is_at_path(), "{} was moved or replaced during the run; run the same command again", quote(path_));
  synced_ = Clock::now();
}

void LineFile::fail_to_write(int error) const {
  const std::string message =
      fmt::format("cannot write {}: {}", quote(path_), std::generic_category().message(error));
  if (error != ENOSPC && error != EDQUOT && error != EIO && error != EFBIG) fail("{}", message);
  panic("{}; its whole lines are kept, so make room and run the same command again", message);
}

}  // namespace thaw::core
