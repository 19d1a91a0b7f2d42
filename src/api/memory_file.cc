#include "api/memory_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace thaw::core {
namespace {

[[noreturn]] void fail_to_copy(int error) {
  panic("cannot copy the model: {}", std::generic_category().message(error));
}

}  // namespace

MemoryFile::MemoryFile(std::string_view bytes) : descriptor_(memfd_create("thaw-model", MFD_CLOEXEC)) {
  if (descriptor_ < 0) fail_to_copy(errno);
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (const int error = errno; error != EINTR) {
      close(descriptor_);
      fail_to_copy(error);
    }
  }
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

}  // namespace thaw::core
