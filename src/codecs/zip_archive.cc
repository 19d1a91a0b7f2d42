#include "codecs/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <ctime>

#include "base/budget.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"

namespace thaw::core {
namespace {

constexpr int64_t kLargestDirectory = 8 << 20;  // enough for 100,000 arrays

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using OpenMember = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ~ZipError() { zip_error_fini(this); }
};

[[noreturn]] void fail_damaged(const char* cause) {
  fail("the archive is damaged or cut short ({}); copy or save it again", cause);
}

Source own(zip_source_t* source) {
  if (source == nullptr) throw std::bad_alloc();
  return Source(source);
}

Archive open_archive(const Source& source, int flags) {
  ZipError error;
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  if (!archive) fail_damaged(zip_error_strerror(&error));
  zip_source_keep(source.get());  // the archive has taken one reference
  return archive;
}

// Gives libzip the bytes of an archive, and only so many while it opens one. It keeps all that it reads
// then, at many times the size, and entries can make it read the same bytes again and again.
struct MeteredBytes {
  static zip_int64_t serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    return static_cast<MeteredBytes*>(self)->answer(data, size, command);
  }

  zip_int64_t answer(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = bytes.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_READ: {
        size = std::min<zip_uint64_t>(size, bytes.size() - position);
        allowance -= static_cast<int64_t>(size);
        if (allowance < 0) {
          zip_error_set(&error, ZIP_ER_READ, 0);
          return -1;
        }
        position += bytes.copy(static_cast<char*>(data), size, position);
        return static_cast<zip_int64_t>(size);
      }
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target = zip_source_seek_compute_offset(position, bytes.size(), data, size, &error);
        if (target < 0) return -1;
        position = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, size);
      default:
        return 0;
    }
  }

  std::string_view bytes;
  size_t position = 0;
  int64_t allowance = kLargestDirectory;
  ZipError error;
};

std::shared_ptr<zip> open_for_reading(std::string_view bytes) {
  const auto metered = std::make_shared<MeteredBytes>();
  metered->bytes = bytes;
  const Source source = own(zip_source_function_create(MeteredBytes::serve, metered.get(), nullptr));
  Archive archive;
  try {
    archive = open_archive(source, ZIP_RDONLY);
  } catch (const Error&) {
    if (metered->allowance >= 0) throw;
  }
  require(metered->allowance >= 0, "the archive's list of members is larger than the limit of {}",
          describe_size(kLargestDirectory));
  metered->allowance = INT64_MAX;
  return {archive.release(), [metered](zip_t* handle) { zip_discard(handle); }};
}

// Zip keeps local time, so this is the same stored date in every time zone.
time_t fixed_date() {
  tm date{.tm_hour = 12, .tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  return mktime(&date);
}

// The parts are read when the archive is closed.
void add_member(zip_t* archive, const ZipContent& member) {
  std::vector<zip_buffer_fragment_t> parts;
  for (const std::string_view part : member.parts) {
    if (!part.empty())
      parts.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()});
  }
  zip_source_t* source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const zip_int64_t index =
      source ? zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_GUESS) : -1;
  if (index < 0) {
    zip_source_free(source);
    fail("cannot save an array under the name {}: {}", quote(member.name), zip_strerror(archive));
  }
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  zip_file_set_mtime(archive, index, fixed_date(), 0);
}

void copy_out(zip_source_t* source, FunctionRef<void(std::string_view)> write) {
  std::string block(size_t{1} << 18, '\0');
  zip_int64_t size = zip_source_open(source);
  while (size >= 0 && (size = zip_source_read(source, block.data(), block.size())) > 0) {
    write({block.data(), static_cast<size_t>(size)});
  }
  if (size < 0) panic("cannot pack the arrays: {}", zip_error_strerror(zip_source_error(source)));
  zip_source_close(source);
}

}  // namespace

uint64_t ZipReader::usual_limit(std::string_view bytes, uint64_t least_bytes) {
  constexpr uint64_t kMostExpansion = 100;
  return std::max(least_bytes, bytes.size() * kMostExpansion);
}

ZipReader::ZipReader(std::string_view bytes, uint64_t most_bytes) : archive_(open_for_reading(bytes)) {
  uint64_t left = most_bytes;
  uint64_t packed_left = bytes.size();
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), i, 0, &status) != 0) fail_damaged(zip_strerror(archive_.get()));
    require(status.size <= left,
            "the archive unpacks to more than {}, the limit for one of {}; save it without compression",
            describe_size(most_bytes), describe_size(bytes.size()));
    // Members that share their bytes would have them unpacked again and again.
    if (status.comp_size > packed_left) fail_damaged("its members have more bytes than it has");
    left -= status.size;
    packed_left -= status.comp_size;
    members_.push_back({status.name, status.size, status.index});
  }
}

Unpacked ZipReader::read(const Member& member) const {
  const OpenMember file(zip_fopen_index(archive_.get(), member.index, 0));
  if (!file) fail("it cannot be unpacked ({}); save it again", zip_strerror(archive_.get()));
  const std::shared_ptr<void> memory = allocate_bytes(member.size);
  const zip_int64_t size = zip_fread(file.get(), memory.get(), member.size);
  // The checksum is tested by the read that meets the end.
  char beyond = 0;
  if (size < 0 || zip_fread(file.get(), &beyond, 1) != 0) fail_damaged(zip_file_strerror(file.get()));
  return {{static_cast<const char*>(memory.get()), static_cast<size_t>(size)}, memory};
}

void write_zip(std::span<const ZipContent> members, FunctionRef<void(std::string_view)> write) {
  const Source packed = own(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  Archive archive = open_archive(packed, ZIP_TRUNCATE);
  for (const ZipContent& member : members) add_member(archive.get(), member);
  if (zip_close(archive.get()) != 0) panic("cannot pack the arrays: {}", zip_strerror(archive.get()));
  (void)archive.release();  // closing it has freed it
  copy_out(packed.get(), write);
}

}  // namespace thaw::core
