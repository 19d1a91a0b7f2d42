#include "formats/keras/hdf5/indexes.h"

#include <bit>

#include "base/shape.h"

namespace thaw::core::hdf5 {
namespace {

constexpr uint64_t kChecksumSize = 4;

uint64_t bytes_to_hold(uint64_t number) { return ceil_div(std::bit_width(number | 1), 8); }

// The widths of the two counts that follow the address of a child in a version 2 B-tree.
struct CountWidths {
  uint64_t own = 0;
  std::vector<uint64_t> total{0};  // by the child's depth
};

CountWidths count_widths(uint64_t node_size, uint64_t record_size, uint64_t depth) {
  constexpr uint64_t kOverhead = 6 + kChecksumSize;
  expect(record_size > 0 && node_size > kOverhead);
  uint64_t most_below = (node_size - kOverhead) / record_size;
  CountWidths widths{bytes_to_hold(most_below)};
  while (widths.total.size() < depth) {
    const uint64_t pointer_size = 8 + widths.own + widths.total.back();
    const uint64_t most = (node_size - kOverhead - pointer_size) / (record_size + pointer_size);
    most_below = (most + 1) * most_below + most;
    widths.total.push_back(bytes_to_hold(most_below));
  }
  return widths;
}

}  // namespace

Records old_tree_records(std::string_view file, uint64_t address, uint64_t key_size) {
  Records records;
  Allowance allowance(file);
  for (std::vector pending{address}; !pending.empty();) {
    Cursor node(file, pending.back());
    pending.pop_back();
    node.skip_signature("TREE");
    node.skip(1);
    const bool is_leaf = node.number(1) == 0;
    const uint64_t count = node.number(2);
    node.skip(16);  // its siblings
    allowance.spend(count * (key_size + 8));
    for (uint64_t i = 0; i < count; ++i) {
      const std::string_view record = node.take(key_size + 8);
      if (is_leaf) {
        records.push_back(record);
      } else {
        pending.push_back(Cursor(record, key_size).number());
      }
    }
  }
  return records;
}

Records tree_records(std::string_view file, uint64_t address) {
  struct Node {
    uint64_t depth, address, count;
  };
  Cursor header(file, address);
  header.skip_signature("BTHD");
  header.skip(2);
  const uint64_t node_size = header.number(4);
  const uint64_t record_size = header.number(2);
  const uint64_t depth = header.number(2);
  header.skip(2);
  const Node root{depth, header.number(), header.number(2)};
  if (root.address == kNowhere) return {};
  const CountWidths widths = count_widths(node_size, record_size, depth);

  Records records;
  Allowance allowance(file);
  for (std::vector pending{root}; !pending.empty();) {
    const Node node = pending.back();
    pending.pop_back();
    Cursor fields(file, node.address);
    fields.skip_signature(node.depth > 0 ? "BTIN" : "BTLF");
    fields.skip(2);
    allowance.spend(node.count * record_size);
    for (uint64_t i = 0; i < node.count; ++i) records.push_back(fields.take(record_size));
    for (uint64_t i = 0; node.depth > 0 && i <= node.count; ++i) {
      allowance.spend(8);
      pending.push_back({node.depth - 1, fields.number(), fields.number(widths.own)});
      fields.skip(widths.total[node.depth - 1]);
    }
  }
  return records;
}

Records array_records(std::string_view file, uint64_t address) {
  Cursor header(file, address);
  header.skip_signature("FAHD");
  header.skip(2);
  const uint64_t record_size = header.number(1);
  const uint64_t page_bits = header.number(1);
  const uint64_t count = header.number();
  expect(record_size >= 8 && page_bits < 32 && count <= file.size());
  Cursor block(file, header.number());
  block.skip_signature("FADB");
  block.skip(10);

  // A large array is in pages, and starts with a bit for each that says whether it was ever written.
  const uint64_t page = uint64_t{1} << page_bits;
  const bool is_paged = count > page;
  const std::string_view written = block.take(is_paged ? (count + 8 * page - 1) / (8 * page) : 0);
  Records records;
  for (uint64_t i = 0; i < count; ++i) {
    if (is_paged && i % page == 0) block.skip(kChecksumSize);
    const std::string_view record = block.take(record_size);
    const bool is_written = !is_paged || (written[i / page / 8] & (0x80 >> (i / page % 8))) != 0;
    records.push_back(is_written ? record : "");
  }
  return records;
}

FractalHeap::FractalHeap(std::string_view file, uint64_t address) : file_(file) {
  Cursor header(file, address);
  header.skip_signature("FRHP");
  header.skip(3);
  if (header.number(2) != 0) refuse("the HDF5 file has compressed names; save the model again from Keras");
  header.skip(1);
  const uint64_t largest_object = header.number(4);
  header.skip(8);
  const uint64_t huge_tree = header.number();
  header.skip(80);  // what a writer needs to know
  width_ = header.number(2);
  first_block_size_ = header.number();
  largest_direct_size_ = header.number();
  expect(width_ > 0 && first_block_size_ > 0 && first_block_size_ <= largest_direct_size_ &&
         largest_direct_size_ <= UINT32_MAX);
  offset_bytes_ = (header.number(2) + 7) / 8;
  length_bytes_ = std::min(bytes_to_hold(largest_direct_size_ - 1), bytes_to_hold(largest_object));
  header.skip(2);
  root_ = header.number();
  root_rows_ = header.number(2);

  if (huge_tree == kNowhere) return;
  for (const std::string_view record : tree_records(file, huge_tree)) {
    Cursor fields(record);
    Cursor start(file, fields.number());
    const std::string_view object = start.take(fields.number());
    huge_objects_[fields.number()] = object;
  }
}

std::string_view FractalHeap::object(std::string_view id) const {
  constexpr uint64_t kManaged = 0, kHuge = 0x10;
  Cursor fields(id);
  const uint64_t kind = fields.number(1);
  if (kind == kManaged) {
    Cursor start(file_, address_of(fields.number(offset_bytes_)));
    return start.take(fields.number(length_bytes_));
  }
  const auto found = huge_objects_.find(fields.number(fields.rest().size()));
  expect(kind == kHuge && found != huge_objects_.end());
  return found->second;
}

// The blocks are in rows, whose sizes double from the second on. One that is too large is such a table
// itself.
uint64_t FractalHeap::address_of(uint64_t offset) const {
  uint64_t block = root_;
  for (bool is_table = root_rows_ > 0; is_table;) {
    const uint64_t row = std::bit_width(offset / (width_ * first_block_size_));
    const uint64_t size = first_block_size_ << (row > 0 ? row - 1 : 0);
    if (row > 0) offset -= width_ * size;
    Cursor table(file_, block);
    table.skip_signature("FHIB");
    table.skip(9 + offset_bytes_ + 8 * (row * width_ + offset / size));
    block = table.number();
    offset %= size;
    is_table = size > largest_direct_size_;
  }
  Cursor(file_, block).skip_signature("FHDB");
  return block + offset;
}

// A reference is the length, the address of a collection, and an index in that.
std::string_view GlobalHeap::text(std::string_view reference) {
  Cursor fields(reference);
  const uint64_t length = fields.number(4);
  if (length == 0) return {};
  const auto [collection, is_new] = collections_.try_emplace(fields.number());
  if (is_new) collection->second = read_collection(collection->first);
  return Cursor(collection->second[fields.number(4)]).take(length);
}

GlobalHeap::Collection GlobalHeap::read_collection(uint64_t address) {
  constexpr size_t kHeaderSize = 16;  // of a collection, and of each object in it
  Cursor header(file_, address);
  header.skip_signature("GCOL");
  header.skip(4);
  const uint64_t size = header.number();
  allowance_.spend(size);
  Collection objects;
  for (Cursor fields(header.take(size - kHeaderSize)); fields.rest().size() >= kHeaderSize;) {
    const uint64_t index = fields.number(2);
    if (index == 0) break;  // the free space
    fields.skip(6);
    const std::string_view object = objects[index] = fields.take(fields.number());
    fields.skip(-object.size() % 8);
  }
  return objects;
}

}  // namespace thaw::core::hdf5
