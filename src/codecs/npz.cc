#include "codecs/npz.h"

#include <zip.h>

#include <cstring>
#include <ctime>
#include <memory>

#include "base/memory.h"
#include "base/text.h"
#include "codecs/npy.h"

namespace thaw::core {
namespace {

constexpr std::string_view kEnding = ".npy";
constexpr std::string_view kEmptyArchive{"PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22};

template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { kRelease(handle); }
};
using Archive = std::unique_ptr<zip_t, Releaser<zip_discard>>;
using Member = std::unique_ptr<zip_file_t, Releaser<zip_fclose>>;
using Source = std::unique_ptr<zip_source_t, Releaser<zip_source_free>>;

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ~ZipError() { zip_error_fini(this); }
};

[[noreturn]] void fail_damaged(const char* cause) {
  fail("the archive is damaged or cut short ({}); copy or save it again", cause);
}

Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  ZipError error;
  Archive archive(zip_open_from_source(source.get(), flags, &error));
  if (!archive) fail_damaged(zip_error_strerror(&error));
  zip_source_keep(source.get());  // the archive has taken one reference
  return archive;
}

Tensor read_member(zip_t* archive, const zip_stat_t& status) {
  const Member member(zip_fopen_index(archive, status.index, 0));
  if (!member) fail("it cannot be unpacked ({}); save it again with numpy's savez", zip_strerror(archive));
  const std::shared_ptr<void> memory = allocate_bytes(status.size);
  const zip_int64_t size = zip_fread(member.get(), memory.get(), status.size);
  // The checksum is tested by the read that meets the end.
  char beyond = 0;
  if (size < 0 || zip_fread(member.get(), &beyond, 1) != 0) fail_damaged(zip_file_strerror(member.get()));
  return decode_npy({static_cast<const char*>(memory.get()), static_cast<size_t>(size)}, memory);
}

// Zip keeps local time, so this is the same stored date in every time zone.
time_t fixed_date() {
  tm date{.tm_hour = 12, .tm_mday = 1, .tm_year = 80, .tm_isdst = -1};
  return mktime(&date);
}

// `array` is read when the archive is closed.
void add_member(zip_t* archive, const std::string& name, EncodedNpy& array) {
  const zip_buffer_fragment_t parts[] = {
      {reinterpret_cast<zip_uint8_t*>(array.header.data()), array.header.size()},
      {reinterpret_cast<zip_uint8_t*>(array.body.bytes()), array.body.byte_size()},
  };
  zip_source_t* source = zip_source_buffer_fragment(archive, parts, array.body.size() > 0 ? 2 : 1, 0);
  const std::string file_name = name + std::string(kEnding);
  const zip_int64_t index = source ? zip_file_add(archive, file_name.c_str(), source, ZIP_FL_ENC_GUESS) : -1;
  if (index < 0) {
    zip_source_free(source);
    fail("cannot save an array under the name {}: {}", quote(name), zip_strerror(archive));
  }
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  zip_file_set_mtime(archive, index, fixed_date(), 0);
}

void copy_to_file(zip_source_t* source, AtomicFile& file) {
  std::string block(size_t{1} << 18, '\0');
  zip_int64_t size = zip_source_open(source);
  while (size >= 0 && (size = zip_source_read(source, block.data(), block.size())) > 0) {
    file.write({block.data(), static_cast<size_t>(size)});
  }
  if (size < 0) panic("cannot pack the arrays: {}", zip_error_strerror(zip_source_error(source)));
  zip_source_close(source);
}

}  // namespace

bool is_npz(std::string_view bytes) {
  constexpr size_t kNameLengthOffset = 26;
  constexpr size_t kNameOffset = 30;
  if (!bytes.starts_with("PK\3\4") || bytes.size() < kNameOffset) return bytes.starts_with(kEmptyArchive);
  uint16_t length = 0;
  std::memcpy(&length, bytes.data() + kNameLengthOffset, sizeof(length));
  return bytes.substr(kNameOffset, length).ends_with(kEnding);
}

NamedArrays decode_npz(std::string_view bytes) {
  require(is_npz(bytes), "it is not an archive in numpy's .npz format");
  const Source source = memory_source(bytes);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  NamedArrays arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t status;
    if (zip_stat_index(archive.get(), i, 0, &status) != 0) fail_damaged(zip_strerror(archive.get()));
    std::string_view name = status.name;
    if (name.ends_with(kEnding)) name.remove_suffix(kEnding.size());
    Tensor tensor = with_context([&] { return fmt::format("array {}", quote(name)); },
                                 [&] { return read_member(archive.get(), status); });
    arrays.push_back({std::string(name), std::move(tensor)});
  }
  return arrays;
}

void write_npz(const NamedArrays& arrays, AtomicFile& file) {
  if (arrays.empty()) return file.write(kEmptyArchive);  // libzip would write nothing
  const Source packed = memory_source({});
  std::vector<EncodedNpy> encoded;
  encoded.reserve(arrays.size());
  Archive archive = open_archive(packed, ZIP_TRUNCATE);
  for (const auto& [name, tensor] : arrays) {
    add_member(archive.get(), name, encoded.emplace_back(encode_npy(tensor)));
  }
  if (zip_close(archive.get()) != 0) panic("cannot pack the arrays: {}", zip_strerror(archive.get()));
  (void)archive.release();  // closing it has freed it
  copy_to_file(packed.get(), file);
}

}  // namespace thaw::core
