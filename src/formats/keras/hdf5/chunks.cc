#include "formats/keras/hdf5/chunks.h"

#include <zlib.h>

#include <set>

#include "base/memory.h"
#include "formats/keras/hdf5/indexes.h"

namespace thaw::core::hdf5 {
namespace {

// Filters.
constexpr uint64_t kDeflate = 1, kShuffle = 2, kFletcher = 3;
// Kinds of index.
constexpr uint64_t kSingle = 1, kImplicit = 2, kFixedArray = 3;

constexpr uint64_t kMostFilters = 32;

// In the order in which they were applied.
std::vector<uint64_t> read_filters(std::string_view message) {
  if (message.empty()) return {};
  Cursor fields(message);
  const bool is_old = fields.number(1) == 1;
  std::vector<uint64_t> filters(fields.number(1));
  expect(filters.size() <= kMostFilters);
  fields.skip(is_old ? 6 : 0);
  for (uint64_t& filter : filters) {
    filter = fields.number(2);
    if (filter < kDeflate || filter > kFletcher) {
      refuse("it is compressed with the HDF5 filter {}; repack the file with gzip or without compression",
             filter);
    }
    const uint64_t name_size = is_old ? fields.number(2) : 0;
    fields.skip(2);
    const uint64_t settings = fields.number(2);
    fields.skip(name_size + 4 * (settings + (is_old ? settings % 2 : 0)));
  }
  return filters;
}

std::string_view without_checksum(std::string_view bytes) {
  constexpr uint64_t kModulus = 0xffff;
  Cursor fields(bytes);
  const std::string_view data = fields.take(bytes.size() - 4);
  uint64_t low = 0, high = 0;
  for (size_t i = 0; i < data.size(); i += 2) {
    const uint8_t first = data[i], second = i + 1 < data.size() ? data[i + 1] : 0;
    low = (low + (first << 8 | second)) % kModulus;
    high = (high + low) % kModulus;
  }
  expect(fields.number(2) % kModulus == low && fields.number(2) % kModulus == high);
  return data;
}

struct Chunk {
  Ints place;  // of its first element
  uint64_t address = kNowhere;
  uint64_t size = 0;
  uint64_t skipped_filters = 0;  // a bit for each
};

class ChunkReader {
 public:
  ChunkReader(std::string_view file, const Array& dataset, const Extent& extent)
      : file_(file), extent_(extent), filters_(read_filters(dataset.filters)) {
    Cursor layout(dataset.layout);
    const bool is_old = layout.number(1) == 3;
    layout.skip(1);
    is_old ? list_old_chunks(layout) : list_chunks(layout);
  }

  void read(char* elements) const {
    std::set<Ints> places;
    Allowance allowance(file_);
    for (const Chunk& chunk : chunks_) {
      if (chunk.address == kNowhere || !is_inside(chunk.place)) continue;
      expect(places.insert(chunk.place).second);
      allowance.spend(chunk.size);
      std::shared_ptr<void> owner;
      scatter(unpack(chunk, owner), chunk.place, elements);
    }
    if (std::ssize(places) != grid(extent_.shape).size()) require_held(extent_, 0);
  }

 private:
  void read_chunk_shape(Cursor& fields, uint64_t count, uint64_t width) {
    expect(count == extent_.shape.dims().size() + 1 && count > 1);
    while (--count > 0) {
      const uint64_t dim = fields.number(width);
      expect(dim > 0 && dim <= UINT32_MAX);
      shape_.push_back(static_cast<int64_t>(dim));
    }
    expect(fields.number(width) == extent_.element_size &&
           static_cast<uint64_t>(shape_.size()) <= UINT32_MAX / extent_.element_size);
    bytes_ = shape_.size() * extent_.element_size;
  }

  void list_old_chunks(Cursor layout) {
    const uint64_t count = layout.number(1);
    const uint64_t tree = layout.number();
    read_chunk_shape(layout, count, 4);
    if (tree == kNowhere) return;
    for (const std::string_view record : old_tree_records(file_, tree, 8 + 8 * count)) {
      Cursor fields(record);
      Chunk& chunk =
          chunks_.emplace_back(Chunk{.size = fields.number(4), .skipped_filters = fields.number(4)});
      for (const int64_t dim : shape_) {
        chunk.place.push_back(static_cast<int64_t>(fields.number()));
        expect(chunk.place.back() >= 0 && chunk.place.back() % dim == 0);
      }
      fields.skip(8);
      chunk.address = fields.number();
    }
  }

  void list_chunks(Cursor layout) {
    const uint64_t flags = layout.number(1);
    has_plain_edges_ = (flags & 1) != 0;
    const uint64_t count = layout.number(1);
    read_chunk_shape(layout, count, layout.number(1));
    const uint64_t kind = layout.number(1);
    if (kind == kSingle) {
      const bool is_filtered = (flags & 2) != 0;
      const uint64_t size = is_filtered ? layout.number() : bytes_;
      const uint64_t skipped = is_filtered ? layout.number(4) : 0;
      chunks_.push_back({Ints(shape_.rank()), layout.number(), size, skipped});
    } else if (kind == kImplicit) {
      const uint64_t start = layout.number();
      const Shape places = grid(largest_shape());
      expect(static_cast<uint64_t>(places.size()) <= Cursor(file_, start).rest().size() / bytes_);
      for (int64_t i = 0; i < places.size(); ++i)
        chunks_.push_back({place(places, i), start + i * bytes_, bytes_});
    } else if (kind == kFixedArray) {
      layout.skip(1);
      if (const uint64_t address = layout.number(); address != kNowhere) list_array(address);
    } else {
      refuse("it can grow without limit, in HDF5's newer format; save the model again from Keras");
    }
  }

  void list_array(uint64_t address) {
    const Shape places = grid(largest_shape());
    const Records records = array_records(file_, address);
    expect(std::ssize(records) == places.size());
    for (int64_t i = 0; i < places.size(); ++i) {
      if (records[i].empty()) continue;
      Cursor fields(records[i]);
      Chunk& chunk = chunks_.emplace_back(Chunk{place(places, i), fields.number(), bytes_});
      if (fields.rest().empty()) continue;
      chunk.size = fields.number(fields.rest().size() - 4);
      chunk.skipped_filters = fields.number(4);
    }
  }

  Shape largest_shape() const {
    if (extent_.largest.empty()) return extent_.shape;
    Shape largest;
    for (Cursor dims(extent_.largest); !dims.rest().empty();) {
      const uint64_t dim = dims.number();
      expect(dim <= UINT32_MAX);
      largest.push_back(static_cast<int64_t>(dim));
    }
    return largest;
  }

  // How many chunks cover each axis of `shape`.
  Shape grid(Shape shape) const {
    for (int axis = 0; axis < shape.rank(); ++axis) shape.set(axis, ceil_div(shape[axis], shape_[axis]));
    return shape;
  }

  Ints place(const Shape& grid, int64_t index) const {
    Ints place(grid.rank());
    for (int axis = grid.rank() - 1; axis >= 0; index /= grid[axis--])
      place[axis] = index % grid[axis] * shape_[axis];
    return place;
  }

  bool is_inside(const Ints& place) const { return std::ranges::equal(place, extent_.shape, std::less()); }

  // The part of a chunk's shape that is within the dataset.
  Shape used_shape(const Ints& place) const {
    Shape used = shape_;
    for (int axis = 0; axis < used.rank(); ++axis)
      used.set(axis, std::min(used[axis], extent_.shape[axis] - place[axis]));
    return used;
  }

  std::string_view unpack(const Chunk& chunk, std::shared_ptr<void>& owner) const {
    std::string_view bytes = Cursor(file_, chunk.address).take(chunk.size);
    const bool is_plain = has_plain_edges_ && used_shape(chunk.place) != shape_;
    for (size_t i = is_plain ? 0 : filters_.size(); i-- > 0;) {
      if ((chunk.skipped_filters >> i & 1) != 0) continue;
      if (filters_[i] == kFletcher) bytes = without_checksum(bytes);
      if (filters_[i] == kDeflate) bytes = inflated(bytes, owner);
      if (filters_[i] == kShuffle) bytes = unshuffled(bytes, owner);
    }
    expect(bytes.size() == bytes_);
    return bytes;
  }

  // These two replace `owner`, which may hold `bytes`, with the memory of their result.
  std::string_view inflated(std::string_view bytes, std::shared_ptr<void>& owner) const {
    expect(bytes_ <= bytes.size() * kMostExpansion);
    uLongf size = bytes_ + 4 * filters_.size();  // with room for checksums
    std::shared_ptr<void> result = allocate_bytes(size);
    expect(uncompress(static_cast<Bytef*>(result.get()), &size, reinterpret_cast<const Bytef*>(bytes.data()),
                      bytes.size()) == Z_OK);
    owner = std::move(result);
    return {static_cast<const char*>(owner.get()), size};
  }

  std::string_view unshuffled(std::string_view bytes, std::shared_ptr<void>& owner) const {
    const size_t width = extent_.element_size, count = bytes.size() / width;
    std::shared_ptr<void> result = allocate_bytes(bytes.size());
    char* to = static_cast<char*>(result.get());
    for (size_t i = 0; i < count; ++i) {
      for (size_t byte = 0; byte < width; ++byte) *to++ = bytes[byte * count + i];
    }
    std::ranges::copy(bytes.substr(count * width), to);
    owner = std::move(result);
    return {static_cast<const char*>(owner.get()), bytes.size()};
  }

  // Copies a row at a time.
  void scatter(std::string_view chunk, const Ints& place, char* elements) const {
    const Shape used = used_shape(place);
    const PerAxis from_strides = row_major_strides(shape_), to_strides = row_major_strides(extent_.shape);
    const size_t width = extent_.element_size;
    for (int64_t first = 0, count = used.size(); first < count; first += used[-1]) {
      int64_t from = 0, to = 0, rest = first;
      for (int axis = used.rank() - 1; axis >= 0; rest /= used[axis--]) {
        from += rest % used[axis] * from_strides[axis];
        to += (place[axis] + rest % used[axis]) * to_strides[axis];
      }
      std::ranges::copy(chunk.substr(from * width, used[-1] * width), elements + to * width);
    }
  }

  std::string_view file_;
  Extent extent_;
  std::vector<uint64_t> filters_;
  Shape shape_;         // of one chunk
  uint64_t bytes_ = 0;  // of one chunk, unpacked
  bool has_plain_edges_ = false;
  std::vector<Chunk> chunks_;
};

}  // namespace

void require_held(const Extent& extent, uint64_t bytes) {
  require(static_cast<uint64_t>(extent.shape.size()) <= bytes / extent.element_size,
          "it has the shape {}, but the file does not hold that much", extent.shape);
}

void read_chunks(std::string_view file, const Array& dataset, const Extent& extent, char* elements) {
  ChunkReader(file, dataset, extent).read(elements);
}

}  // namespace thaw::core::hdf5
