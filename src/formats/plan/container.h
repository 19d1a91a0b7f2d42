#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The bytes of a plan file: a header, the description, and the data that the description points into.

namespace thaw::core::plan {

constexpr uint32_t kFormatVersion = 1;
constexpr size_t kAlignment = 64;  // of each blob

uint64_t checksum(std::string_view bytes);

bool has_magic(std::string_view bytes);

[[noreturn]] void fail_damaged(std::string_view how);
bool says_damaged(std::string_view message);
// `what` is the part of the plan that only a later release has.
[[noreturn]] void refuse_newer(std::string_view writer, std::string_view what);

struct Sections {
  std::string writer;  // Thaw's version
  std::string_view description;
  std::string_view data;
};

// Tests all but the data, whose checksums are in the description.
Sections find_sections(std::string_view bytes);

// All that comes before the data.
std::string front_matter(std::string_view description, uint64_t data_size);

}  // namespace thaw::core::plan
