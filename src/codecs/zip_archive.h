#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"

struct zip;

namespace thaw::core {

struct Unpacked {
  std::string_view bytes;
  std::shared_ptr<void> owner;
};

class ZipReader {
 public:
  struct Member {
    std::string name;
    uint64_t size;  // unpacked
    uint64_t index;
  };

  // 100 times the archive's size, but no less than `least_bytes`.
  static uint64_t usual_limit(std::string_view bytes, uint64_t least_bytes);

  // `bytes` must outlive the reader. Fails if the members together unpack to more than `most_bytes`.
  ZipReader(std::string_view bytes, uint64_t most_bytes);

  const std::vector<Member>& members() const { return members_; }
  // Fails unless the checksum is right.
  Unpacked read(const Member& member) const;

 private:
  std::shared_ptr<zip> archive_;
  std::vector<Member> members_;
};

struct ZipContent {
  std::string name;
  std::vector<std::string_view> parts;
};

// Writes at least one member, uncompressed. Equal members give equal bytes.
void write_zip(std::span<const ZipContent> members, FunctionRef<void(std::string_view)> write);

}  // namespace thaw::core
