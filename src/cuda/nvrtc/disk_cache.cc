#include "cuda/nvrtc/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/file.h"

namespace thaw::core::device::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".kernel";
constexpr size_t kDigits = 16;

std::string digest(std::string_view bytes) {
  return fmt::format("{:0{}x}", std::hash<std::string_view>()(bytes), kDigits);
}

// It has the whole key, so two keys with one digest cannot be confused.
std::string entry_of(std::string_view key, std::string_view binary) {
  return fmt::format("{}{}{}", key, digest(binary), binary);
}

bool make_private_folder(const fs::path& folder) {
  mkdir(folder.parent_path().c_str(), S_IRWXU);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

std::string DiskCache::usual_folder() {
  if (const char* base = secure_getenv("XDG_CACHE_HOME"); base && *base == '/')
    return fs::path(base) / "thaw";
  if (const char* home = secure_getenv("HOME"); home && *home == '/') return fs::path(home) / ".cache/thaw";
  return {};
}

DiskCache::DiskCache(std::string folder, uint64_t most_bytes)
    : folder_(make_private_folder(folder) ? std::move(folder) : ""), most_bytes_(most_bytes) {}

std::string DiskCache::get(std::string_view key, FunctionRef<std::string()> make) const {
  if (folder_.empty()) return make();
  const std::string path = fmt::format("{}/{}{}", folder_, digest(key), kEnding);
  std::ostringstream read;
  read << std::ifstream(path, std::ios::binary).rdbuf();
  if (const std::string_view entry = read.view(); entry.size() > key.size() + kDigits) {
    if (const std::string_view binary = entry.substr(key.size() + kDigits); entry == entry_of(key, binary)) {
      utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
      return std::string(binary);
    }
  }
  std::string binary = make();
  try {
    AtomicFile file(path);
    file.write(entry_of(key, binary));
    file.commit();
    trim();
  } catch (const std::exception&) {
    // A full or read-only disk only costs the next run a compilation.
  }
  return binary;
}

void DiskCache::trim() const {
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().extension() == kEnding) newest_first.emplace(entry.last_write_time(), entry);
  }
  uint64_t bytes = 0;
  for (const auto& [time, entry] : newest_first) {
    bytes += entry.file_size();
    if (bytes > most_bytes_) fs::remove(entry);
  }
}

}  // namespace thaw::core::device::cuda
