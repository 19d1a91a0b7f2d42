#include "formats/plan/container.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"

namespace thaw::core::plan {
namespace {

static_assert(std::endian::native == std::endian::little, "a plan's numbers are used where they lie");

// The line ends and the high bit show a transfer as text.
constexpr std::string_view kMagic = "\x89THAW\r\n\x1a";
constexpr std::string_view kDamaged = "the plan is damaged";

// The same in every format version, so that any release can tell a newer plan from a damaged one.
struct Preamble {
  char magic[8];
  uint32_t format_version;
  char writer[20];
  uint64_t checksum;  // of the fields above
};

struct Header {
  Preamble preamble;
  uint64_t checksum;          // of all from the next field up to the data
  uint64_t description_size;  // without the zeros that align the data
  uint64_t data_size;
};

static_assert(sizeof(Header) == kAlignment && sizeof(THAW_VERSION) <= sizeof(Preamble::writer));

constexpr size_t kCheckedFrom = offsetof(Header, description_size);

uint64_t checksum_of(const Preamble& preamble) {
  return checksum({reinterpret_cast<const char*>(&preamble), offsetof(Preamble, checksum)});
}

template <typename T>
T read_start(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) fail_damaged("it is cut short");
  T start;
  std::memcpy(&start, bytes.data(), sizeof(T));
  return start;
}

size_t data_offset(size_t description_size) {
  return sizeof(Header) + round_up(static_cast<int64_t>(description_size), kAlignment);
}

}  // namespace

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

bool has_magic(std::string_view bytes) { return bytes.starts_with(kMagic.substr(0, 5)); }

void fail_damaged(std::string_view how) {
  fail("{}: {}; copy it again, or convert the model again", kDamaged, how);
}

bool says_damaged(std::string_view message) { return message.starts_with(kDamaged); }

void refuse_newer(std::string_view writer, std::string_view what) {
  refuse("the plan was written by Thaw {}; upgrade, as this is Thaw {}, which does not know {}",
         printable(writer), THAW_VERSION, what);
}

Sections find_sections(std::string_view bytes) {
  const auto preamble = read_start<Preamble>(bytes);
  if (!bytes.starts_with(kMagic) || preamble.checksum != checksum_of(preamble) ||
      preamble.format_version == 0) {
    fail_damaged("its header is wrong");
  }
  const std::string writer(preamble.writer, std::ranges::find(preamble.writer, '\0'));
  if (preamble.format_version > kFormatVersion) {
    refuse_newer(writer, fmt::format("format {}", preamble.format_version));
  }

  const auto header = read_start<Header>(bytes);
  const size_t offset = data_offset(std::min<size_t>(header.description_size, bytes.size()));
  if (offset > bytes.size()) fail_damaged("it is cut short");
  if (header.checksum != checksum(bytes.substr(kCheckedFrom, offset - kCheckedFrom))) {
    fail_damaged("the checksum of its graph is wrong");
  }
  const std::string_view data = bytes.substr(offset);
  if (data.size() != header.data_size) {
    fail_damaged(data.size() < header.data_size ? "it is cut short" : "it goes on past its end");
  }
  return {writer, bytes.substr(sizeof(Header), header.description_size), data};
}

std::string front_matter(std::string_view description, uint64_t data_size) {
  Header header{{.format_version = kFormatVersion, .writer = THAW_VERSION}, 0, description.size(), data_size};
  std::ranges::copy(kMagic, header.preamble.magic);
  header.preamble.checksum = checksum_of(header.preamble);

  std::string bytes(data_offset(description.size()), '\0');
  std::memcpy(bytes.data(), &header, sizeof(header));
  std::ranges::copy(description, bytes.begin() + sizeof(header));
  header.checksum = checksum(std::string_view(bytes).substr(kCheckedFrom));
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

}  // namespace thaw::core::plan
