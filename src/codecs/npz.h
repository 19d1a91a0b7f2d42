#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/tensor.h"

namespace thaw::core {

struct NamedArray {
  std::string name;
  Tensor tensor;
};
using NamedArrays = std::vector<NamedArray>;

// By the first bytes: a zip archive that is empty or starts with a .npy file.
bool is_npz(std::string_view bytes);

// The arrays of what numpy's savez or savez_compressed wrote, in the archive's order.
NamedArrays decode_npz(std::string_view bytes);
// The same, with the caller's own limit on what the archive unpacks to.
NamedArrays decode_npz(std::string_view bytes, uint64_t most_bytes);

// Uncompressed and in order; the same arrays give the same bytes. The caller commits the file.
void write_npz(const NamedArrays& arrays, AtomicFile& file);
std::string encode_npz(const NamedArrays& arrays);

}  // namespace thaw::core
