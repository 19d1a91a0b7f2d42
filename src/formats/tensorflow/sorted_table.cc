#include "formats/tensorflow/sorted_table.h"

#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/table.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr size_t kBlockTrailerBytes = 5;

std::string_view view_of(const leveldb::Slice& slice) { return {slice.data(), slice.size()}; }

struct MappedSource : leveldb::RandomAccessFile {
  leveldb::Status Read(uint64_t offset, size_t count, leveldb::Slice* result,
                       char* /*scratch*/) const override {
    const std::string_view bytes = file->bytes();
    // Less than a trailer is asked for only when a block's stated size has overflowed.
    if (offset > bytes.size() || count > bytes.size() - offset || count < kBlockTrailerBytes) {
      return leveldb::Status::Corruption("a block lies outside the file");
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
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* table = nullptr;
  try {
    const leveldb::Status status = leveldb::Table::Open(options, &parts_->source, bytes.size(), &table);
    if (!status.ok()) fail_damaged(status.ToString());
  } catch (const std::bad_alloc&) {
    // No checksum covers the size of the index block, and LevelDB allocates that much before it reads.
    fail_damaged("a block lies outside the file");
  }
  parts_->table.reset(table);
}

SortedTable::~SortedTable() = default;

bool SortedTable::is_table(const std::string& path) {
  return MappedFile::open(path)->bytes().ends_with(kMagic);
}

void SortedTable::for_each(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  const auto row = parts_->iterator();
  for (row->SeekToFirst(); row->Valid() && row->status().ok(); row->Next()) {
    visit(view_of(row->key()), view_of(row->value()));
  }
  if (!row->status().ok()) fail_damaged(row->status().ToString());
}

void SortedTable::read(std::string_view key, FunctionRef<void(std::string_view)> visit) const {
  const auto row = parts_->iterator();
  row->Seek({key.data(), key.size()});
  if (!row->status().ok()) fail_damaged(row->status().ToString());
  if (!row->Valid() || view_of(row->key()) != key) fail_damaged("an entry that it lists is missing");
  visit(view_of(row->value()));
  parts_->source.file->release(view_of(row->value()));
}

void SortedTable::fail_damaged(std::string_view cause) const {
  fail("{} is damaged ({}); copy or download it again", quote(path_), printable(cause));
}

}  // namespace thaw::core
