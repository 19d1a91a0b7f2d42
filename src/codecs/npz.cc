#include "codecs/npz.h"

#include <cstring>

#include "base/text.h"
#include "codecs/npy.h"
#include "codecs/zip_archive.h"

namespace thaw::core {
namespace {

constexpr uint64_t kAlwaysUnpacked = uint64_t{1} << 30;  // zeros and masks pack a thousandfold
constexpr std::string_view kEnding = ".npy";
constexpr std::string_view kEmptyArchive{"PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22};

void pack(const NamedArrays& arrays, FunctionRef<void(std::string_view)> write) {
  if (arrays.empty()) return write(kEmptyArchive);  // libzip would write nothing
  std::vector<EncodedNpy> encoded;
  encoded.reserve(arrays.size());
  std::vector<ZipContent> members;
  for (const auto& [name, tensor] : arrays) {
    const EncodedNpy& array = encoded.emplace_back(encode_npy(tensor));
    const std::string_view body(reinterpret_cast<const char*>(array.body.bytes()), array.body.byte_size());
    members.push_back({name + std::string(kEnding), {array.header, body}});
  }
  write_zip(members, write);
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
  return decode_npz(bytes, ZipReader::usual_limit(bytes, kAlwaysUnpacked));
}

NamedArrays decode_npz(std::string_view bytes, uint64_t most_bytes) {
  require(is_npz(bytes), "it is not an archive in numpy's .npz format");
  NamedArrays arrays;
  const ZipReader archive(bytes, most_bytes);
  for (const ZipReader::Member& member : archive.members()) {
    std::string_view name = member.name;
    if (name.ends_with(kEnding)) name.remove_suffix(kEnding.size());
    const auto decode = [&] {
      const Unpacked file = archive.read(member);
      return decode_npy(file.bytes, file.owner);
    };
    arrays.push_back(
        {std::string(name), with_context([&] { return fmt::format("array {}", quote(name)); }, decode)});
  }
  return arrays;
}

void write_npz(const NamedArrays& arrays, AtomicFile& file) {
  pack(arrays, [&](std::string_view part) { file.write(part); });
}

std::string encode_npz(const NamedArrays& arrays) {
  std::string bytes;
  pack(arrays, [&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace thaw::core
