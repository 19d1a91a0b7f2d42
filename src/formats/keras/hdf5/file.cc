#include "formats/keras/hdf5/file.h"

#include "base/text.h"
#include "formats/keras/hdf5/chunks.h"
#include "formats/keras/hdf5/indexes.h"

namespace thaw::core::hdf5 {
namespace {

// Classes of type.
constexpr uint64_t kInteger = 0, kFloat = 1, kFixedString = 3, kOpaque = 5, kVariable = 9;
// Kinds of storage.
constexpr uint64_t kCompact = 0, kContiguous = 1, kChunked = 2, kVirtual = 3;

struct ElementType {
  explicit ElementType(Cursor fields)
      : kind(fields.number(1) & 0x0f),
        flags(fields.number(3)),
        size(fields.number(4)),
        details(fields.rest()) {}

  bool is_text() const { return kind == kFixedString || (kind == kVariable && (flags & 0x0f) == 1); }
  bool is_big_endian() const { return kind != kOpaque && (flags & 1) != 0; }

  uint64_t kind, flags, size;
  std::string_view details;
};

DType number_type(const ElementType& type) {
  struct Known {
    DType dtype;
    uint64_t exponent_bits;
  };
  if (type.kind == kOpaque && type.size == 2) return DType::bfloat16;  // which numpy lacks
  Cursor details(type.details);
  const bool uses_every_bit = (type.kind == kInteger || type.kind == kFloat) && details.number(2) == 0 &&
                              details.number(2) == 8 * type.size;
  if (uses_every_bit && type.kind == kFloat) {
    details.skip(1);
    const uint64_t exponent_bits = details.number(1);
    for (const Known known :
         {Known{DType::float32, 8}, {DType::float64, 11}, {DType::float16, 5}, {DType::bfloat16, 8}}) {
      if (element_size(known.dtype) == type.size && known.exponent_bits == exponent_bits) return known.dtype;
    }
  } else if (uses_every_bit) {
    const bool is_signed = (type.flags & 0x08) != 0;
    for (const DType dtype : {DType::int8, DType::int16, DType::int32, DType::int64, DType::uint8,
                              DType::uint16, DType::uint32, DType::uint64}) {
      if (element_size(dtype) == type.size && is_signed_integer(dtype) == is_signed) return dtype;
    }
  }
  refuse("its HDF5 type is not supported");
}

Extent extent_of(const Array& array) {
  constexpr uint64_t kNullSpace = 2;
  if (array.is_shared)
    refuse("its HDF5 type or shape is shared with others; save the model again from Keras");
  Extent extent{.element_size = ElementType(Cursor(array.type)).size};
  expect(extent.element_size > 0);
  Cursor fields(array.space);
  const bool is_old = fields.number(1) == 1;
  const uint64_t rank = fields.number(1);
  const bool has_largest = (fields.number(1) & 1) != 0;
  if (fields.number(is_old ? 5 : 1) == kNullSpace && !is_old) {
    extent.shape = {0};
    return extent;
  }
  for (uint64_t axis = 0; axis < rank; ++axis) {
    const auto dim = static_cast<int64_t>(fields.number());
    expect(dim >= 0);
    extent.shape.push_back(dim);
  }
  if (has_largest) extent.largest = fields.take(8 * rank);
  return extent;
}

// `elements` has at least as many as the shape.
Strings to_strings(std::string_view file, const ElementType& type, int64_t count, std::string_view elements) {
  expect(type.kind == kFixedString || type.size == GlobalHeap::kReferenceSize);
  GlobalHeap heap(file);
  Allowance allowance(file);
  Strings texts(count);
  Cursor items(elements);
  for (std::string& text : texts) {
    const std::string_view item = items.take(type.size);
    text = type.kind == kFixedString ? before_nul(item) : heap.text(item);
    if (type.kind != kFixedString) allowance.spend(text.size());
  }
  return texts;
}

Strings read_attribute(std::string_view file, const Array& attribute) {
  const Extent extent = extent_of(attribute);
  if (extent.shape.size() == 0) return {};
  const ElementType type{Cursor(attribute.type)};
  require(type.is_text(), "the HDF5 file has numbers where Keras writes text");
  expect(static_cast<uint64_t>(extent.shape.size()) <= attribute.elements.size() / type.size);
  return to_strings(file, type, extent.shape.size(), attribute.elements);
}

// The elements of a dataset that is not empty, as rows of bytes.
Tensor read_elements(std::string_view file, const Array& dataset, const Extent& extent) {
  Cursor layout(dataset.layout);
  const uint64_t version = layout.number(1);
  if (version < 3 || version > 5) refuse("version {} of HDF5's data layout is not supported", version);
  const uint64_t storage = layout.number(1);
  require(storage != kVirtual && !dataset.is_external,
          "it is stored in another file, which Thaw never opens; save the model again from Keras");
  expect(storage < kVirtual);
  std::string_view stored;
  if (storage == kCompact) stored = layout.take(layout.number(2));
  if (storage == kContiguous) {
    if (const uint64_t address = layout.number(); address != kNowhere)
      stored = Cursor(file, address).take(layout.number());
  }
  require_held(extent, storage == kChunked ? file.size() * kMostExpansion : stored.size());
  Tensor bytes =
      Tensor::allocate(DType::uint8, {extent.shape.size(), static_cast<int64_t>(extent.element_size)});
  char* start = reinterpret_cast<char*>(bytes.bytes());
  if (storage == kChunked) {
    read_chunks(file, dataset, extent, start);
  } else {
    std::copy_n(stored.data(), bytes.size(), start);
  }
  return bytes;
}

Tensor read_dataset(std::string_view file, const Array& dataset) {
  require(!dataset.layout.empty(), "it is a group, where Keras writes an array");
  const Extent extent = extent_of(dataset);
  const ElementType type{Cursor(dataset.type)};
  const DType dtype = type.is_text() ? DType::string : number_type(type);
  if (extent.shape.size() == 0) return Tensor::allocate(dtype, extent.shape);
  Tensor bytes = read_elements(file, dataset, extent);
  if (type.is_text()) {
    const std::string_view elements(reinterpret_cast<const char*>(bytes.bytes()), bytes.byte_size());
    return Tensor::of(extent.shape, to_strings(file, type, extent.shape.size(), elements));
  }
  for (size_t at = 0; type.is_big_endian() && at < bytes.byte_size(); at += type.size)
    std::reverse(bytes.bytes() + at, bytes.bytes() + at + type.size);
  return Tensor::view(dtype, extent.shape, bytes.bytes(), bytes.owner());
}

}  // namespace
}  // namespace thaw::core::hdf5

namespace thaw::core::keras {

Hdf5File::Hdf5File(std::string_view bytes) : bytes_(bytes), root_(hdf5::root_address(bytes)) {}

const hdf5::Object& Hdf5File::object_at(uint64_t address) const {
  const auto found = objects_.find(address);
  return found != objects_.end()
             ? found->second
             : objects_.emplace(address, hdf5::read_object(bytes_, address)).first->second;
}

const hdf5::Object* Hdf5File::find(std::string_view path) const {
  const hdf5::Object* object = &object_at(root_);
  for (size_t begin = 0, end = 0; begin < path.size(); begin = end + 1) {
    end = std::min(path.find('/', begin), path.size());
    const std::string_view name = path.substr(begin, end - begin);
    if (name.empty() || name == ".") continue;
    const auto link = object->links.find(name);
    if (link == object->links.end()) return nullptr;
    if (link->second == hdf5::kNowhere) {
      fail("{} is an external or symbolic link, which Thaw never follows; save the model again from Keras",
           quote(path.substr(0, end)));
    }
    object = &object_at(link->second);
  }
  return object;
}

const hdf5::Object& Hdf5File::open(std::string_view path) const {
  const hdf5::Object* object = find(path);
  if (!object) fail("the HDF5 file lacks {}; save the model again", quote(path));
  return *object;
}

bool Hdf5File::has(const std::string& path) const { return find(path) != nullptr; }

bool Hdf5File::has_attribute(const std::string& path, const std::string& name) const {
  return open(path).attributes.contains(name);
}

Strings Hdf5File::texts(const std::string& path, const std::string& name) const {
  return has_attribute(path, name) ? hdf5::read_attribute(bytes_, open(path).attributes.at(name)) : Strings();
}

std::string Hdf5File::text(const std::string& path, const std::string& name) const {
  Strings all = texts(path, name);
  return all.empty() ? "" : std::move(all[0]);
}

Tensor Hdf5File::dataset(const std::string& path) const {
  const hdf5::Object& object = open(path);
  return with_context([&] { return quote(path); },
                      [&] { return hdf5::read_dataset(bytes_, object.dataset); });
}

}  // namespace thaw::core::keras
