#include "formats/tensorflow/checkpoint_formats.h"

#include <google/protobuf/io/coded_stream.h>
#include <isa-l/crc.h>

#include <bit>

#include "base/convert.h"
#include "base/file.h"
#include "base/text.h"
#include "checkpoint.pb.h"
#include "formats/tensorflow/sorted_table.h"
#include "formats/tensorflow/values.h"

namespace thaw::core {
namespace {

using Shard = std::shared_ptr<const MappedFile>;

// CRC-32C in the rotated form that TensorFlow stores.
class Checksum {
 public:
  void add(std::string_view bytes) {
    state_ = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())),
                         static_cast<int>(bytes.size()), state_);
  }
  uint32_t stored_form() const { return std::rotr(~state_, 15) + 0xa282ead8; }

 private:
  uint32_t state_ = ~uint32_t{0};
};

// Works through `bytes` a block at a time and lets each go, so that a large table is never resident at once.
void verify(Checksum checksum, const MappedFile& shard, std::string_view bytes, uint32_t expected) {
  constexpr size_t kBlockBytes = 8 << 20;
  for (size_t offset = 0; offset < bytes.size(); offset += kBlockBytes) {
    checksum.add(bytes.substr(offset, kBlockBytes));
    shard.release(bytes.substr(offset, kBlockBytes));
  }
  require(checksum.stored_form() == expected,
          "its checksum is wrong: the file is damaged or belongs to another checkpoint; copy or download it "
          "again");
}

// The lengths as varints, four bytes that check them, then the characters.
Tensor load_strings(const MappedFile& shard, std::string_view bytes, const Shape& shape, uint32_t expected) {
  require(shape.size() <= std::ssize(bytes), "{} bytes cannot hold {} strings", bytes.size(), shape.size());
  Tensor tensor = Tensor::allocate(DType::string, shape);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX)));
  Checksum checksum;
  std::vector<uint32_t> lengths(tensor.size());
  for (uint32_t& length : lengths) {
    require(stream.ReadVarint32(&length), "the lengths of its strings are damaged");
    checksum.add({reinterpret_cast<const char*>(&length), sizeof length});
  }
  bytes.remove_prefix(stream.CurrentPosition());
  verify(checksum, shard, bytes, expected);
  size_t offset = sizeof(uint32_t);
  for (size_t i = 0; i < lengths.size(); offset += lengths[i++]) {
    require(offset + lengths[i] <= bytes.size(), "the lengths of its strings are damaged");
    tensor.data<std::string>()[i] = bytes.substr(offset, lengths[i]);
  }
  return tensor;
}

Tensor load_entry(const Shard& shard, const proto::BundleEntry& entry, const Shape& shape) {
  const std::string_view file = shard->bytes();
  require(entry.offset() <= file.size() && entry.size() <= file.size() - entry.offset(),
          "the file is cut short at {} bytes; copy or download it again", file.size());
  const std::string_view bytes = file.substr(entry.offset(), entry.size());
  const DType dtype = to_dtype(entry.dtype());
  if (dtype == DType::string) return load_strings(*shard, bytes, shape, entry.crc32c());
  if (!is_plain(dtype)) refuse("a saved value of the type {} is not supported", dtype);
  Tensor mapped = Tensor::view(dtype, shape, bytes.data(), shard);
  require(mapped.byte_size() == bytes.size(), "{} bytes are stored for {}", bytes.size(), mapped);
  verify({}, *shard, bytes, entry.crc32c());
  if (dtype == DType::boolean) return convert(Tensor::view(DType::uint8, shape, bytes.data()), dtype);
  if (entry.offset() % std::min(element_size(dtype), sizeof(double)) == 0) return mapped;
  Tensor aligned = mapped.clone();
  shard->release(bytes);
  return aligned;
}

// A number in a form that sorts as numbers do: as many leading ones as it has bytes, inverted if negative.
std::string ordered_number(int64_t number) {
  const int bytes =
      static_cast<int>(std::bit_width(static_cast<uint64_t>(number < 0 ? ~number : number))) / 7 + 1;
  require(bytes <= 8, "a slice cannot reach {}", number);
  const uint64_t code = static_cast<uint64_t>(number) ^ (((uint64_t{1} << bytes) - 1) << (7 * bytes));
  std::string text;
  for (int i = bytes - 1; i >= 0; --i) text += static_cast<char>(code >> (8 * i));
  return text;
}

// The table key under which both versions store a slice.
std::string slice_key(std::string_view name, const Box& box) {
  using namespace std::string_view_literals;
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += "\0\1"sv;
  key += static_cast<char>(!box.start.empty());
  if (!box.start.empty()) key += static_cast<char>(box.start.size());
  for (size_t i = 0; i < box.start.size(); ++i)
    key += ordered_number(box.start[i]) + ordered_number(box.length[i]);
  return key;
}

Box box_of(const proto::TensorSlice& slice) {
  Box box;
  for (const auto& extent : slice.extent()) {
    box.start.push_back(extent.start());
    box.length.push_back(extent.has_length() ? extent.length() : -1);
  }
  return box;
}

template <typename Message>
Message parse_value(const SortedTable& table, std::string_view value) {
  Message message;
  if (value.size() > INT_MAX || !message.ParseFromArray(value.data(), static_cast<int>(value.size()))) {
    table.fail_damaged("an entry cannot be parsed");
  }
  return message;
}

template <typename Message>
Message read_value(const SortedTable& table, std::string_view key) {
  Message message;
  table.read(key, [&](std::string_view value) { message = parse_value<Message>(table, value); });
  return message;
}

void list_slice_file(const std::string& path, Checkpoint::Catalog& catalog) {
  const auto table = std::make_shared<SortedTable>(path);
  const auto contents = read_value<proto::SavedSlices>(*table, "");
  for (const auto& listing : contents.meta().tensor()) {
    Checkpoint::Stored& stored = catalog[listing.name()];
    stored.shape = to_shape(listing.shape());
    for (const auto& slice : listing.slice()) {
      const auto load = [table, key = slice_key(listing.name(), box_of(slice)),
                         type = listing.type()](const Shape& shape) {
        auto saved = read_value<proto::SavedSlices>(*table, key);
        proto::TensorProto& data = *saved.mutable_data()->mutable_data();
        data.set_dtype(type);
        data.clear_tensor_shape();
        for (const int64_t dim : shape) data.mutable_tensor_shape()->add_dim()->set_size(dim);
        return take_tensor(data);
      };
      stored.pieces.push_back({box_of(slice), load});
    }
  }
}

}  // namespace

Checkpoint::Catalog read_bundle_index(const std::string& prefix) {
  const SortedTable index(prefix + ".index");
  const auto header = read_value<proto::BundleHeader>(index, "");
  if (header.is_big_endian()) refuse("{} was written on a big-endian machine", quote(prefix));
  std::vector<std::pair<std::string, Shard>> shards;
  for (int i = 0; i < header.num_shards(); ++i) {
    const std::string path = fmt::format("{}.data-{:05}-of-{:05}", prefix, i, header.num_shards());
    shards.emplace_back(path, open_checkpoint_file(path));
  }
  const auto loader = [&](const proto::BundleEntry& entry) {
    if (entry.shard_id() < 0 || entry.shard_id() >= header.num_shards())
      index.fail_damaged("a tensor is in no shard");
    return [shard = shards[entry.shard_id()], entry](const Shape& shape) {
      return with_context([&] { return quote(shard.first); },
                          [&] { return load_entry(shard.second, entry, shape); });
    };
  };
  Checkpoint::Catalog catalog;
  index.for_each([&](std::string_view key, std::string_view value) {
    if (key.empty() || key.front() == '\0') return;  // the header, or a slice
    const auto entry = parse_value<proto::BundleEntry>(index, value);
    Checkpoint::Stored& stored = catalog[std::string(key)];
    stored.shape = to_shape(entry.shape());
    if (entry.slices().empty()) stored.pieces.push_back({{}, loader(entry)});
    for (const auto& slice : entry.slices()) {
      const Box box = box_of(slice);
      stored.pieces.push_back({box, loader(read_value<proto::BundleEntry>(index, slice_key(key, box)))});
    }
  });
  return catalog;
}

Checkpoint::Catalog read_slice_files(const std::string& prefix) {
  const Strings files = checkpoint_files(prefix);
  Checkpoint::Catalog catalog;
  if (checkpoint_prefix(files.at(0)) == files.at(0)) {
    list_slice_file(prefix, catalog);
    return catalog;
  }
  const std::string_view count = std::string_view(files.front()).substr(files.front().size() - 5);
  for (int shard = 0; fmt::format("{:05}", shard) < count && shard < 100'000; ++shard) {
    const std::string path = fmt::format("{}-{:05}-of-{}", prefix, shard, count);
    list_slice_file(path, catalog);
  }
  return catalog;
}

}  // namespace thaw::core
