#include "formats/keras/hdf5/object.h"

#include "formats/keras/hdf5/indexes.h"

namespace thaw::core::hdf5 {
namespace {

// Types of message.
constexpr uint64_t kSpace = 0x01, kLinkInfo = 0x02, kType = 0x03, kLink = 0x06, kExternalFiles = 0x07,
                   kLayout = 0x08, kFilters = 0x0b, kAttribute = 0x0c, kContinuation = 0x10,
                   kSymbolTable = 0x11, kAttributeInfo = 0x15;
constexpr uint64_t kSharedMessage = 0x02;

class ObjectReader {
 public:
  explicit ObjectReader(std::string_view file) : file_(file), allowance_(file) {}

  Object read(uint64_t address) && {
    read_prefix(Cursor(file_, address));
    while (!blocks_.empty()) {
      const std::string_view block = blocks_.back();
      blocks_.pop_back();
      read_block(Cursor(block));
    }
    return std::move(object_);
  }

 private:
  void read_prefix(Cursor fields) {
    is_old_ = !fields.rest().starts_with("OHDR");
    if (is_old_) {
      expect(fields.number(1) == 1);
      fields.skip(7);
      const uint64_t size = fields.number(4);
      fields.skip(4);
      blocks_.push_back(fields.take(size));
      return;
    }
    fields.skip(5);
    const uint64_t flags = fields.number(1);
    message_prefix_ = (flags & 0x04) != 0 ? 6 : 4;  // with its order of creation
    fields.skip(((flags & 0x20) != 0 ? 16 : 0) + ((flags & 0x10) != 0 ? 4 : 0));  // times, and settings
    blocks_.push_back(fields.take(fields.number(1 << (flags & 3))));
  }

  void read_block(Cursor block) {
    allowance_.spend(block.rest().size());
    while (block.rest().size() >= message_prefix_) {
      Cursor prefix(block.take(message_prefix_));
      const uint64_t type = prefix.number(is_old_ ? 2 : 1);
      const std::string_view body = block.take(prefix.number(2));
      const bool is_shared = (prefix.number(1) & kSharedMessage) != 0;
      if (!is_shared) {
        read_message(type, body);
      } else if (type == kAttribute) {
        refuse_shared_attributes();
      } else if (type == kSpace || type == kType || type == kFilters) {
        object_.dataset.is_shared = true;
      }
    }
  }

  void read_message(uint64_t type, std::string_view body) {
    if (type == kSpace) object_.dataset.space = body;
    if (type == kType) object_.dataset.type = body;
    if (type == kLayout) object_.dataset.layout = body;
    if (type == kFilters) object_.dataset.filters = body;
    if (type == kExternalFiles) object_.dataset.is_external = true;
    if (type == kContinuation) add_block(Cursor(body));
    if (type == kSymbolTable) add_symbols(Cursor(body));
    if (type == kLink) add_link(Cursor(body));
    if (type == kAttribute) add_attribute(Cursor(body));
    if (type == kLinkInfo || type == kAttributeInfo) add_from_heap(Cursor(body), type == kLinkInfo);
  }

  void add_block(Cursor fields) {
    Cursor start(file_, fields.number());
    const uint64_t size = fields.number();
    if (!is_old_) start.skip_signature("OCHK");
    blocks_.push_back(start.take(is_old_ ? size : size - 8));  // less the signature and the checksum
  }

  void add_symbols(Cursor fields) {
    constexpr uint64_t kEntrySize = 40, kSymbolicLink = 2;
    const Records leaves = old_tree_records(file_, fields.number(), 8);
    Cursor heap(file_, fields.number());
    heap.skip_signature("HEAP");
    heap.skip(4);
    const uint64_t size = heap.number();
    heap.skip(8);
    const std::string_view names = Cursor(file_, heap.number()).take(size);
    for (const std::string_view leaf : leaves) {
      Cursor node(file_, Cursor(leaf, 8).number());
      node.skip_signature("SNOD");
      node.skip(2);
      allowance_.spend(leaf.size());
      for (uint64_t count = node.number(2); count > 0; --count) {
        Cursor entry(node.take(kEntrySize));
        const std::string_view name = before_nul(Cursor(names, entry.number()).rest());
        const uint64_t address = entry.number();
        allowance_.spend(kEntrySize + name.size());
        object_.links[name] = entry.number(4) == kSymbolicLink ? kNowhere : address;
      }
    }
  }

  void add_link(Cursor fields) {
    expect(fields.number(1) == 1);
    const uint64_t flags = fields.number(1);
    const bool is_plain = (flags & 0x08) == 0 || fields.number(1) == 0;
    fields.skip(((flags & 0x04) != 0 ? 8 : 0) + ((flags & 0x10) != 0 ? 1 : 0));  // order, and encoding
    const std::string_view name = fields.take(fields.number(1 << (flags & 3)));
    object_.links[name] = is_plain ? fields.number() : kNowhere;
  }

  void add_attribute(Cursor fields) {
    const uint64_t version = fields.number(1);
    expect(version >= 1 && version <= 3);
    Array array{.is_shared = fields.number(1) != 0 && version > 1};
    Cursor sizes(fields.take(version == 3 ? 7 : 6));
    const auto next_part = [&] {
      const std::string_view part = fields.take(sizes.number(2));
      if (version == 1) fields.skip(-part.size() % 8);
      return part;
    };
    const std::string_view name = before_nul(next_part());
    array.type = next_part();
    array.space = next_part();
    array.elements = fields.rest();
    object_.attributes[name] = array;
  }

  void add_from_heap(Cursor fields, bool are_links) {
    fields.skip(1);
    if ((fields.number(1) & 1) != 0) fields.skip(are_links ? 8 : 2);  // the latest order of creation
    const uint64_t address = fields.number();
    if (address == kNowhere) return;
    const FractalHeap heap(file_, address);
    for (const std::string_view record : tree_records(file_, fields.number())) {
      Cursor id(record, are_links ? 4 : 0);  // a link's comes after the hash of its name
      const std::string_view bytes = id.take(are_links ? 7 : 8);
      if (!are_links && (id.number(1) & kSharedMessage) != 0) refuse_shared_attributes();
      const std::string_view message = heap.object(bytes);
      allowance_.spend(message.size());
      are_links ? add_link(Cursor(message)) : add_attribute(Cursor(message));
    }
  }

  [[noreturn]] static void refuse_shared_attributes() {
    refuse("the HDF5 file has shared attributes; save the model again from Keras");
  }

  std::string_view file_;
  Allowance allowance_;
  bool is_old_ = true;
  uint64_t message_prefix_ = 8;
  Records blocks_;  // of messages that are still to be read
  Object object_;
};

}  // namespace

uint64_t root_address(std::string_view file) {
  Cursor fields(file);
  fields.skip_signature("\x89HDF\r\n\x1a\n");
  const uint64_t version = fields.number(1);
  if (version > 3) refuse("version {} of the HDF5 format is not supported", version);
  const bool is_old = version < 2;
  fields.skip(is_old ? 4 : 0);
  if (fields.number(2) != 0x0808) refuse("HDF5 files whose addresses are not of 8 bytes are not supported");
  fields.skip(is_old ? 9 + 4 * version : 1);
  const uint64_t base = fields.number();
  fields.skip(8);
  expect(base == 0 && fields.number() <= file.size());
  fields.skip(is_old ? 16 : 0);
  return fields.number();
}

Object read_object(std::string_view file, uint64_t address) { return ObjectReader(file).read(address); }

}  // namespace thaw::core::hdf5
