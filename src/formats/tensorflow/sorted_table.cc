#include "formats/tensorflow/sorted_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kFooterBytes = 48;
constexpr size_t kBlockTrailerBytes = 5;
constexpr auto kBlockOutside = "a block lies outside the file";

std::string_view view_of(const leveldb::Slice& slice) { return {slice.data(), slice.size()}; }

// It has the offsets and sizes of two blocks. No checksum covers them, and LevelDB allocates before it reads.
bool is_footer_within(std::string_view file) {
  if (file.size() < kFooterBytes) return false;
  google::protobuf::io::CodedInputStream footer(
      reinterpret_cast<const uint8_t*>(file.data() + file.size() - kFooterBytes), kFooterBytes);
  for (int i = 0; i < 4; ++i) {
    uint64_t number = 0;
    if (!footer.ReadVarint64(&number) || number > file.size()) return false;
  }
  return true;
}

struct MappedSource : leveldb::RandomAccessFile {
  leveldb::Status Read(uint64_t offset, size_t count, leveldb::Slice* result,
                       char* /*scratch*/) const override {
    const std::string_view bytes = file->bytes();
    // Less than a trailer is asked for only when a block's stated size has overflowed.
    if (offset > bytes.size() || count > bytes.size() - offset || count < kBlockTrailerBytes) {
      return leveldb::Status::Corruption(kBlockOutside);
    }
    *result = {bytes.data() + offset, count};
    return leveldb::Status::OK();
  }

  std::shared_ptr<const MappedFile> file;
};

}  // namespace

std::shared_ptr<const MappedFile> open_checkpoint_file(const std::string& path) {
  std::error_code error;
  require(std::filesystem::exists(path, error), "the checkpoint's file {} is missing; copy it there",
          quote(path));
  auto file = MappedFile::open(path);
  require(!file->bytes().starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the weights themselves; fetch it with `git lfs pull`", quote(path));
  return file;
}

struct SortedTable::Parts {
  std::unique_ptr<leveldb::Iterator> iterator() const {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    return std::unique_ptr<leveldb::Iterator>(table->NewIterator(options));
  }

  MappedSource source;
  std::unique_ptr<leveldb::Table> table;
};

SortedTable::SortedTable(std::string path) : path_(std::move(path)), parts_(std::make_unique<Parts>()) {
  parts_->source.file = open_checkpoint_file(path_);
  const std::string_view bytes = parts_->source.file->bytes();
  if (!bytes.ends_with(kMagic)) fail_damaged("it does not end as a checkpoint file does");
  if (!is_footer_within(bytes)) fail_damaged(kBlockOutside);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* table = nullptr;
  reading([&] {
    const leveldb::Status status = leveldb::Table::Open(options, &parts_->source, bytes.size(), &table);
    if (!status.ok()) fail_damaged(status.ToString());
  });
  parts_->table.reset(table);
}

SortedTable::~SortedTable() = default;

bool SortedTable::is_table(const std::string& path) {
  return MappedFile::open(path)->bytes().ends_with(kMagic);
}

void SortedTable::for_each(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  const auto row = parts_->iterator();
  for (reading([&] { row->SeekToFirst(); }); row->Valid() && row->status().ok();
       reading([&] { row->Next(); })) {
    visit(view_of(row->key()), view_of(row->value()));
  }
  if (!row->status().ok()) fail_damaged(row->status().ToString());
}

void SortedTable::read(std::string_view key, FunctionRef<void(std::string_view)> visit) const {
  const auto row = parts_->iterator();
  reading([&] { row->Seek({key.data(), key.size()}); });
  if (!row->status().ok()) fail_damaged(row->status().ToString());
  if (!row->Valid() || view_of(row->key()) != key) fail_damaged("an entry that it lists is missing");
  visit(view_of(row->value()));
  parts_->source.file->release(view_of(row->value()));
}

// A forged index can claim a block of any size. LevelDB never touches that memory, if it gets it.
void SortedTable::reading(FunctionRef<void()> step) const {
  try {
    step();
  } catch (const std::bad_alloc&) {
    fail_damaged("a block is larger than memory");
  }
}

void SortedTable::fail_damaged(std::string_view cause) const {
  fail("{} is damaged ({}); copy or download it again", quote(path_), printable(cause));
}

}  // namespace thaw::core
