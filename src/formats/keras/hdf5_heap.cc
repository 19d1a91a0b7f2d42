#include "formats/keras/hdf5_heap.h"

#include "codecs/little_endian.h"

namespace thaw::core::keras {
namespace {

constexpr size_t kHeaderSize = 16;  // of a collection, and of each object in it

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail_damaged_hdf5();
  return bytes.substr(offset, size);
}

}  // namespace

// A reference is the length, the address of a collection, and an index in that.
std::string_view GlobalHeap::text(std::string_view reference) {
  const uint64_t length = little_endian<uint32_t>(reference, 0);
  if (length == 0) return {};
  if (const uint64_t address = little_endian<uint64_t>(reference, 4); address != address_)
    read_collection(address);
  return part(objects_[little_endian<uint32_t>(reference, 12)], 0, length);
}

void GlobalHeap::read_collection(uint64_t address) {
  if (part(file_, address, 4) != "GCOL") fail_damaged_hdf5();
  const std::string_view collection = part(file_, address, little_endian<uint64_t>(file_, address + 8));
  objects_.clear();
  address_ = address;
  for (size_t at = kHeaderSize; at + kHeaderSize <= collection.size();) {
    const uint64_t index = little_endian<uint16_t>(collection, at);
    if (index == 0) break;  // the free space
    const std::string_view object =
        part(collection, at + kHeaderSize, little_endian<uint64_t>(collection, at + 8));
    objects_[index] = object;
    at += kHeaderSize + (object.size() + 7) / 8 * 8;
  }
}

void fail_damaged_hdf5() { fail("the HDF5 file is damaged or cut short; copy or save it again"); }

}  // namespace thaw::core::keras
