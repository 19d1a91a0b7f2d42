#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "base/watchdog.h"

namespace thaw::core {
namespace {

std::string describe(int error) { return std::generic_category().message(error); }

std::string name_beside(const std::string& path) {
  static std::atomic<int> count = 0;
  return fmt::format("{}.{}-{}.part", path, getpid(), count++);
}

struct Descriptor {
  int value;
  ~Descriptor() {
    if (value >= 0) close(value);
  }
};

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.value < 0 || fstat(file.value, &status) != 0) {
    const int error = errno;
    fail("cannot open {}: {}", quote(path), describe(error));
  }
  if (!S_ISREG(status.st_mode)) {
    fail("cannot read {}: it is {}", quote(path),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* data = size == 0 ? nullptr : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.value, 0);
  if (data == MAP_FAILED) {
    const int error = errno;
    panic("cannot map {}: {}", quote(path), describe(error));
  }
  return std::shared_ptr<const MappedFile>(new MappedFile({static_cast<const char*>(data), size}));
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  if (offset > bytes_.size() || part.size() > bytes_.size() - offset) return;
  const size_t first = (offset + page - 1) / page * page;
  const size_t last = (offset + part.size()) / page * page;
  if (first < last) madvise(const_cast<char*>(bytes_.data()) + first, last - first, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  // Renaming over a device or a pipe would replace it, not write to it.
  struct stat status{};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    fail("cannot write {}: it is {}", quote(path_),
         S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  // Not even SIGKILL leaves a file behind that has no name. It needs /proc to get one.
  const std::string folder = path_.substr(0, path_.rfind('/') + 1) + ".";
  descriptor_ = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (descriptor_ >= 0 && access(staged_path().c_str(), R_OK) == 0) return;
  if (descriptor_ >= 0) close(descriptor_);
  do {
    temporary_path_ = name_beside(path_);
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_to_write();
  Watchdog::clean_up_with(this, [name = temporary_path_] { unlink(name.c_str()); });
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
  Watchdog::forget(this);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_to_write();
    if (written > 0) bytes.remove_prefix(written);
  }
}

std::string AtomicFile::staged_path() const {
  return temporary_path_.empty() ? fmt::format("/proc/self/fd/{}", descriptor_) : temporary_path_;
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) fail_to_write();
  // A link cannot replace a file, as a rename does.
  while (temporary_path_.empty()) {
    const std::string name = name_beside(path_);
    if (linkat(AT_FDCWD, staged_path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      temporary_path_ = name;
      Watchdog::clean_up_with(this, [name] { unlink(name.c_str()); });
    } else if (errno != EEXIST) {
      fail_to_write();
    }
  }
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_to_write();
  temporary_path_.clear();
}

void AtomicFile::fail_to_write() const {
  const int error = errno;
  const bool is_machine_fault = error == ENOSPC || error == EDQUOT || error == EIO || error == EFBIG;
  throw Error(is_machine_fault ? Fault::internal : Fault::bad_input,
              fmt::format("cannot write {}: {}", quote(path_), describe(error)));
}

}  // namespace thaw::core
