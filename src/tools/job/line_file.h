#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace thaw::core {

// A text file that grows by whole lines, and that one process at a time has open. A kill can tear only its
// last line.
class LineFile {
 public:
  struct Row {
    size_t number;  // from 1
    size_t offset;  // of its first byte
    std::string_view text;
  };

  // Creates it if need be, and removes it again if that was for nothing.
  explicit LineFile(std::string path);
  ~LineFile();
  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;

  // The lines that are not blank, trimmed, whichever way they end. New lines will end as they do.
  void read(FunctionRef<void(const Row&)> visit);
  // Drops all from `offset` on, and any zeros that a power cut left, and ends the last line if it is open.
  void mend(size_t offset);

  // `line` ends in "\n". It reaches the system at once, and the disk within seconds.
  void append(std::string line);
  // Fails if what was written is not on the disk under this path.
  void sync();

 private:
  using Clock = std::chrono::steady_clock;

  void lock();
  bool is_at_path() const;
  void write(std::string_view bytes);
  [[noreturn]] void fail_to_write(int error) const;

  std::string path_;
  int descriptor_ = -1;
  size_t text_start_ = 0;  // after a byte order mark
  size_t size_ = 0;
  std::string_view line_end_ = "\n";
  bool is_created_ = false;
  Clock::time_point synced_ = Clock::now();
};

}  // namespace thaw::core
