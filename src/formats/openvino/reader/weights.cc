#include "formats/openvino/reader/weights.h"

#include <cstring>
#include <filesystem>

#include "base/mapped_tensor.h"
#include "base/text.h"
#include "formats/common/model_folder.h"
#include "formats/openvino/document.h"
#include "formats/openvino/element_type.h"
#include "formats/openvino/reader/network.h"
#include "ops/known.h"

namespace thaw::core::openvino {
namespace {

namespace fs = std::filesystem;

// A dimension may be "?", -1 or a range such as "1..8", and the whole shape "...".
Shape parse_shape(pugi::xml_attribute text) {
  require(!text.empty(), "it has no shape");
  Shape shape;
  for (const std::string& dim : parse_list(text.value())) {
    if (dim == "...") return Shape::unranked();
    shape.push_back(dim == "?" || dim.find("..") != dim.npos ? kUnknown : parse_integer(dim, "dimension"));
  }
  return shape;
}

// The first of two elements is in the low bits.
Tensor unpack_nibbles(std::string_view bytes, const Shape& shape, bool is_signed) {
  Tensor tensor = Tensor::allocate(is_signed ? DType::int8 : DType::uint8, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int nibble = (static_cast<uint8_t>(bytes[i / 2]) >> (4 * (i % 2))) & 15;
    tensor.bytes()[i] = static_cast<std::byte>(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
  return tensor;
}

}  // namespace

DType parse_dtype(std::string_view name) {
  require(!name.empty(), "it has no element type");
  if (const std::optional<DType> dtype = dtype_named(name)) return *dtype;
  refuse("the element type {} is not supported", quote(name));
}

Type stated_type(pugi::xml_node data) {
  const char* shape = data.attribute(kOptionalShape).empty() ? "shape" : kOptionalShape;
  return {parse_dtype(data.attribute("element_type").value()), parse_shape(data.attribute(shape))};
}

WeightFile::WeightFile(const std::string& model_path, const std::string& given) : path_(given) {
  if (given.empty()) {
    path_ = fs::path(model_path).replace_extension(model_path.ends_with(".XML") ? ".BIN" : ".bin");
    if (!fs::exists(path_)) path_ = fs::path(model_path).replace_extension(".bin");
    if (path_ == model_path || !ModelFolder(model_path).holds(fs::path(path_).filename())) return;
  }
  file_ = MappedFile::open(path_);
}

std::string_view WeightFile::part(pugi::xml_node data, int64_t size) const {
  const int64_t offset = integer_attribute(data, "offset"), stated = integer_attribute(data, "size");
  require(stated >= size, "it has {} bytes, and its shape needs {}", stated, size);
  if (size == 0) return {};
  if (!file_)
    fail("the weights {} are missing; put them there, or give the .bin file to --weights", quote(path_));
  if (offset < 0 || offset > this->size() || stated > this->size() - offset) {
    fail("its {} bytes at {} are not inside {}, which has {}; that file is cut short, or another model's",
         stated, offset, quote(path_), this->size());
  }
  return file_->bytes().substr(offset, size);
}

Tensor WeightFile::read(pugi::xml_node data) const {
  const Shape shape = parse_shape(data.attribute("shape"));
  require(shape.is_static(), "a constant cannot have the shape {}", shape);
  const std::string_view type = data.attribute("element_type").value();
  if (type == "i4" || type == "u4")
    return unpack_nibbles(part(data, ceil_div(shape.size(), 2)), shape, type == "i4");
  const DType dtype = parse_dtype(type);
  const auto width = static_cast<int64_t>(element_size(dtype));
  const std::string_view bytes = part(data, multiply_dims(shape.size(), width));
  if (bytes.empty()) return Tensor::zeros(dtype, shape);
  if (dtype != DType::boolean && reinterpret_cast<uintptr_t>(bytes.data()) % width == 0) {
    return view_mapped(dtype, shape, bytes.data(), file_);
  }
  Tensor copy = Tensor::allocate(dtype, shape);
  if (dtype == DType::boolean) {
    std::ranges::transform(bytes, copy.data<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::memcpy(copy.bytes(), bytes.data(), bytes.size());
  }
  return copy;
}

}  // namespace thaw::core::openvino
