#include "formats/onnx/reader/tensors.h"

#include <charconv>
#include <utility>

#include "base/convert.h"
#include "base/mapped_tensor.h"
#include "base/text.h"
#include "formats/common/model_folder.h"
#include "formats/onnx/element_type.h"
#include "ir/attrs.h"
#include "onnx_model.pb.h"
#include "ops/scatter.h"

namespace thaw::core::onnx {
namespace {

template <typename Message>
Shape stored_shape(const Message& proto) {
  const Shape shape(Ints(proto.dims().begin(), proto.dims().end()));
  require(shape.is_static(), "a tensor cannot have the shape {}", shape);
  return shape;
}

void require_bytes(DType dtype, const Shape& shape, size_t count) {
  require(is_plain(dtype), "strings cannot be stored as raw data");
  require(count % element_size(dtype) == 0 && std::cmp_equal(count / element_size(dtype), shape.size()),
          "{} bytes are not the elements of {}{}", count, dtype, shape);
}

// Whether the bytes can serve as the elements where they are. Any byte but 0 is a true boolean.
bool is_usable(DType dtype, std::string_view bytes) {
  return dtype != DType::boolean && reinterpret_cast<uintptr_t>(bytes.data()) % element_size(dtype) == 0;
}

Tensor copy_bytes(DType dtype, const Shape& shape, std::string_view bytes) {
  require_bytes(dtype, shape, bytes.size());
  Tensor tensor = Tensor::allocate(dtype == DType::boolean ? DType::uint8 : dtype, shape);
  std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.bytes()));
  return convert(tensor, dtype);
}

template <typename T>
Tensor copy_field(DType dtype, const Shape& shape, const google::protobuf::RepeatedField<T>& field) {
  return copy_bytes(dtype, shape, {reinterpret_cast<const char*>(field.data()), field.size() * sizeof(T)});
}

// Elements that are stored in the field of their type, or of a wider one.
Tensor read_typed(const TensorProto& proto, DType dtype, const Shape& shape) {
  switch (dtype) {
    case DType::float32:
    case DType::complex64:
      return copy_field(dtype, shape, proto.float_data());
    case DType::float64:
    case DType::complex128:
      return copy_field(dtype, shape, proto.double_data());
    case DType::int64:
      return copy_field(dtype, shape, proto.int64_data());
    case DType::uint32:
    case DType::uint64:
      return convert(copy_field(DType::uint64, shape, proto.uint64_data()), dtype);
    case DType::float16:
    case DType::bfloat16: {
      const Tensor bits = convert(copy_field(DType::int32, shape, proto.int32_data()), DType::uint16);
      return Tensor::view(dtype, shape, bits.bytes(), bits.owner());
    }
    case DType::string:
      require(proto.string_data_size() == shape.size(), "{} strings do not fill the shape {}",
              proto.string_data_size(), shape);
      return Tensor::of(shape, Strings(proto.string_data().begin(), proto.string_data().end()));
    default:
      return convert(copy_field(DType::int32, shape, proto.int32_data()), dtype);
  }
}

size_t parse_count(const std::string& text) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc{} && end == text.data() + text.size(), "{} is not a number of bytes",
          quote(text));
  return count;
}

}  // namespace

Tensor TensorReader::read(const TensorProto& proto) {
  const DType dtype = dtype_of(proto.data_type());
  const Shape shape = stored_shape(proto);
  if (proto.data_location() == TensorProto::EXTERNAL) return read_external(proto, dtype, shape);
  return proto.raw_data().empty() ? read_typed(proto, dtype, shape)
                                  : copy_bytes(dtype, shape, proto.raw_data());
}

Tensor TensorReader::take(TensorProto& proto) {
  constexpr size_t kLeastTaken = 4096;
  const DType dtype = dtype_of(proto.data_type());
  const bool is_raw =
      proto.data_location() != TensorProto::EXTERNAL && proto.raw_data().size() >= kLeastTaken;
  if (!is_raw || !is_usable(dtype, proto.raw_data())) return read(proto);
  const Shape shape = stored_shape(proto);
  require_bytes(dtype, shape, proto.raw_data().size());
  const auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
  return Tensor::view(dtype, shape, bytes->data(), bytes);
}

Tensor TensorReader::read(const SparseTensorProto& proto) {
  const Tensor values = read(proto.values());
  const Tensor indices = read(proto.indices());
  const Shape shape = stored_shape(proto);
  const bool is_flat = indices.rank() == 1;
  const Tensor zeros = Tensor::zeros(values.dtype(), is_flat ? Shape{shape.size()} : shape);
  const Tensor coordinates = is_flat ? indices.reshaped({indices.size(), 1}) : indices;
  const Attrs attrs{{"function", std::string("replace")}, {"skip", to_string(Skip::none)}};
  return evaluate(op::scatter, attrs, {zeros, coordinates, values})[0].reshaped(shape);
}

Tensor TensorReader::read_external(const TensorProto& proto, DType dtype, const Shape& shape) {
  std::map<std::string, std::string> place;
  for (const StringStringEntryProto& entry : proto.external_data()) place[entry.key()] = entry.value();
  const std::shared_ptr<const MappedFile> file = open(place["location"]);
  const size_t offset = place.contains("offset") ? parse_count(place["offset"]) : 0;
  const size_t length =
      place.contains("length") ? parse_count(place["length"]) : shape.size() * element_size(dtype);
  require(offset <= file->bytes().size() && length <= file->bytes().size() - offset,
          "its data file {} is truncated ({} bytes); copy or download it again", quote(place["location"]),
          file->bytes().size());
  const std::string_view bytes = file->bytes().substr(offset, length);
  require_bytes(dtype, shape, length);
  return length > 0 && is_usable(dtype, bytes) ? view_mapped(dtype, shape, bytes.data(), file)
                                               : copy_bytes(dtype, shape, bytes);
}

std::shared_ptr<const MappedFile> TensorReader::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const auto file = ModelFolder(model_file_).open(location);
  require(file != nullptr, "its data file {} is missing; put it beside the model", quote(location));
  return files_[location] = file;
}

int64_t TensorReader::external_bytes() const {
  int64_t bytes = 0;
  for (const auto& entry : files_) bytes += std::ssize(entry.second->bytes());
  return bytes;
}

Type tensor_type(const TypeProto& proto) {
  if (!proto.has_tensor_type()) refuse("a model's inputs must be tensors, not sequences, maps or optionals");
  Type type{dtype_of(proto.tensor_type().elem_type())};
  if (!proto.tensor_type().has_shape()) return type;
  type.shape = {};
  for (const TensorShapeProto::Dimension& dim : proto.tensor_type().shape().dim())
    type.shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : kUnknown);
  return type;
}

}  // namespace thaw::core::onnx
