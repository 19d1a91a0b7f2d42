#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/function_ref.h"

namespace thaw::core {

// Any file of a checkpoint; fails, saying what to do, if it is missing or only a pointer to the real one.
std::shared_ptr<const MappedFile> open_checkpoint_file(const std::string& path);

// A file in LevelDB's table format, as the index of a V2 checkpoint and every file of a V1 checkpoint are.
// Each block's checksum is verified as it is read. Errors name the file.
class SortedTable {
 public:
  explicit SortedTable(std::string path);
  ~SortedTable();
  // Whether the file ends as a table does.
  static bool is_table(const std::string& path);

  void for_each(FunctionRef<void(std::string_view key, std::string_view value)> visit) const;
  // Shows `visit` the value of `key`, which must be there.
  void read(std::string_view key, FunctionRef<void(std::string_view value)> visit) const;
  [[noreturn]] void fail_damaged(std::string_view cause) const;

 private:
  void reading(FunctionRef<void()> step) const;

  struct Parts;
  std::string path_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace thaw::core
