#include "fuzz/mutator.h"

#include <arpa/inet.h>
#include <leveldb/env.h>
#include <leveldb/table_builder.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "codecs/picture.h"
#include "codecs/zip_archive.h"
#include "formats/plan/container.h"
#include "formats/plan/data.h"
#include "formats/tensorflow/sorted_table.h"

namespace thaw::core::fuzz {
namespace {

template <typename T>
std::string_view bytes_of(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string without_field(std::string_view message, uint64_t number) {
  std::string kept;
  for (const Field& field : list_fields(message)) {
    if (field.parent < 0 && field.number != number)
      kept += message.substr(field.begin, field.end - field.begin);
  }
  return kept;
}

uint64_t varint_field(std::string_view message, uint64_t number) {
  for (const Field& field : list_fields(message)) {
    std::string_view content = message.substr(field.content);
    if (field.parent < 0 && field.number == number) return take_varint(content);
  }
  return 0;
}

void edit_plan(std::string& bytes, Editor& editor) {
  constexpr uint64_t kBlockChecksums = 4, kFixed64 = 1;
  const plan::Sections sections = plan::find_sections(bytes);
  std::string description(sections.description), data(sections.data);
  editor.edit(!data.empty() && editor.one_in(6) ? data : description);
  description = without_field(description, kBlockChecksums);
  const std::string_view pieces[] = {data};
  for (const uint64_t checksum : plan::block_checksums(pieces))
    description += encode_field(kBlockChecksums, kFixed64, bytes_of(checksum));
  bytes = plan::front_matter(description, data.size()) + data;
}

void edit_archive(std::string& bytes, Editor& editor) {
  const ZipReader archive(bytes, 1 << 20);
  Parts members;
  for (const ZipReader::Member& member : archive.members()) {
    members.push_back({member.name, std::string(archive.read(member).bytes)});
  }
  require(!members.empty(), "the archive is empty");
  editor.edit(members[editor.below(members.size())].bytes);
  std::vector<ZipContent> contents;
  for (const Part& member : members) contents.push_back({member.name, {member.bytes}});
  std::string packed;
  write_zip(contents, [&](std::string_view piece) { packed += piece; });
  bytes = packed;
}

// A chunk is its content's size, its kind, the content, and a checksum of those two.
void edit_png(std::string& bytes, Editor& editor) {
  constexpr size_t kFirstChunk = 8, kWord = 4;
  editor.edit(bytes);
  uint32_t size = 0;
  for (size_t at = kFirstChunk; at + 3 * kWord <= bytes.size(); at += 3 * kWord + size) {
    std::memcpy(&size, &bytes[at], kWord);
    size = ntohl(size);
    if (size > bytes.size() - at - 3 * kWord) break;
    const uint32_t checksum = htonl(crc32(0, reinterpret_cast<Bytef*>(&bytes[at + kWord]), kWord + size));
    bytes.replace(at + 2 * kWord + size, kWord, bytes_of(checksum));
  }
}

bool is_table(const Part& file) { return file.bytes.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"); }

Parts read_table(const Part& file) {
  Parts rows;
  SortedTable(ScratchFolder().write(file)).for_each([&](std::string_view key, std::string_view value) {
    rows.push_back({std::string(key), std::string(value)});
  });
  require(!rows.empty(), "the table is empty");
  return rows;
}

std::string to_table(const Parts& rows) {
  struct Sink : leveldb::WritableFile {
    leveldb::Status Append(const leveldb::Slice& data) override {
      bytes.append(data.data(), data.size());
      return {};
    }
    leveldb::Status Close() override { return {}; }
    leveldb::Status Flush() override { return {}; }
    leveldb::Status Sync() override { return {}; }
    std::string bytes;
  } sink;
  leveldb::TableBuilder builder({}, &sink);
  for (const Part& row : rows) builder.Add(row.name, row.bytes);
  builder.Finish();
  return sink.bytes;
}

// CRC-32C, as a checkpoint stores it.
uint32_t stored_checksum(std::string_view bytes) {
  uint32_t state = ~uint32_t{0};
  for (const unsigned char byte : bytes) {
    state ^= byte;
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (0x82f63b78 & -(state & 1));
  }
  return std::rotr(~state, 15) + 0xa282ead8;
}

// Strings start with their lengths as varints, which count as four bytes each.
std::string with_wide_lengths(std::string_view bytes) {
  std::string lengths;
  for (uint64_t total = 4; total < bytes.size();) {
    const auto length = static_cast<uint32_t>(take_varint(bytes));
    lengths += bytes_of(length);
    total += length;
  }
  return lengths + std::string(bytes);
}

// Gives each entry of a checkpoint's index the checksum of the bytes that it now names.
void seal_index(Part& index, const Parts& files) {
  constexpr uint64_t kType = 1, kShard = 3, kOffset = 4, kSize = 5, kChecksum = 6, kString = 7, kFixed32 = 5;
  const std::string_view prefix = std::string_view(index.name).substr(0, index.name.rfind('.'));
  Parts rows = read_table(index);
  for (auto& [key, entry] : rows) {
    const std::string name = fmt::format("{}.data-{:05}-of", prefix, varint_field(entry, kShard));
    const auto shard =
        std::ranges::find_if(files, [&](const Part& file) { return file.name.starts_with(name); });
    if (key.empty() || shard == files.end() || varint_field(entry, kOffset) > shard->bytes.size()) continue;
    std::string stored = shard->bytes.substr(varint_field(entry, kOffset), varint_field(entry, kSize));
    if (varint_field(entry, kType) == kString) stored = with_wide_lengths(stored);
    entry = without_field(entry, kChecksum) +
            encode_field(kChecksum, kFixed32, bytes_of(stored_checksum(stored)));
  }
  index.bytes = to_table(rows);
}

void edit_inside(Part& part, Parts& parts, Editor& editor) {
  const bool is_checkpoint = is_table(part) || part.name.find(".data-") != part.name.npos;
  if (plan::has_magic(part.bytes)) {
    edit_plan(part.bytes, editor);
  } else if (part.bytes.starts_with("PK")) {
    edit_archive(part.bytes, editor);
  } else if (picture_format(part.bytes) == PictureFormat::png) {
    edit_png(part.bytes, editor);
  } else if (is_table(part)) {
    Parts rows = read_table(part);
    editor.edit(rows[editor.below(rows.size())].bytes);
    part.bytes = to_table(rows);
  } else {
    editor.edit(part.bytes);
  }
  for (Part& index : parts) {
    if (is_checkpoint && index.name.ends_with(".index")) seal_index(index, parts);
  }
}

}  // namespace

void mutate(Parts& parts, Editor& editor) {
  if (parts.empty()) return;
  // The model of a request stays as it is.
  const size_t count = parts.size() > 1 && parts[1].name == "request" ? 2 : parts.size();
  Part* part = &parts[editor.one_in(3) ? 0 : editor.below(count)];
  if (part->name.starts_with("--")) part = &parts.back();
  if (part->name.starts_with("--")) part = parts.data();
  try {
    editor.one_in(16) ? editor.edit(part->bytes) : edit_inside(*part, parts, editor);
  } catch (const Error&) {
    editor.edit_bytes(part->bytes, 16);  // it is too damaged to be opened
  }
}

}  // namespace thaw::core::fuzz
