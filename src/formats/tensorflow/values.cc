#include "formats/tensorflow/values.h"

#include <cstring>

#include "graph.pb.h"

namespace thaw::core {
namespace {

constexpr int kReferenceOffset = proto::DT_FLOAT_REF - proto::DT_FLOAT;

// The last value stands for all that follow it, and no values at all mean zeros.
template <typename T, typename Field>
void fill(Tensor& tensor, const Field& values, int parts = 1) {
  T* elements = reinterpret_cast<T*>(tensor.bytes());
  const int64_t count = tensor.size() * parts;
  const int64_t given = std::min<int64_t>(count, values.size() / parts * parts);
  std::copy_n(values.begin(), given, elements);
  for (int64_t i = given; i < count; ++i) elements[i] = given == 0 ? T{} : elements[i - parts];
}

Tensor from_values(const proto::TensorProto& message, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::allocate(dtype, shape);
  switch (dtype) {
    case DType::float32:
      fill<float>(tensor, message.float_val());
      break;
    case DType::float64:
      fill<double>(tensor, message.double_val());
      break;
    case DType::float16:
    case DType::bfloat16:
      fill<uint16_t>(tensor, message.half_val());
      break;
    case DType::int8:
    case DType::uint8:
      fill<uint8_t>(tensor, message.int_val());
      break;
    case DType::int16:
    case DType::uint16:
      fill<uint16_t>(tensor, message.int_val());
      break;
    case DType::int32:
      fill<int32_t>(tensor, message.int_val());
      break;
    case DType::int64:
      fill<int64_t>(tensor, message.int64_val());
      break;
    case DType::uint32:
      fill<uint32_t>(tensor, message.uint32_val());
      break;
    case DType::uint64:
      fill<uint64_t>(tensor, message.uint64_val());
      break;
    case DType::boolean:
      fill<bool>(tensor, message.bool_val());
      break;
    case DType::complex64:
      fill<float>(tensor, message.scomplex_val(), 2);
      break;
    case DType::complex128:
      fill<double>(tensor, message.dcomplex_val(), 2);
      break;
    default:
      fill<std::string>(tensor, message.string_val());
  }
  return tensor;
}

// All the lengths as varints, then all the characters.
Tensor strings_from_content(const std::string& content, const Shape& shape) {
  constexpr std::string_view kDamaged = "the content of a string constant is damaged";
  require(shape.size() <= std::ssize(content), kDamaged);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(content.data()),
                                                static_cast<int>(content.size()));
  std::vector<int> lengths(shape.size());
  for (int& length : lengths) require(stream.ReadVarintSizeAsInt(&length), kDamaged);
  Tensor tensor = Tensor::allocate(DType::string, shape);
  for (size_t i = 0; i < lengths.size(); ++i)
    require(stream.ReadString(tensor.data<std::string>() + i, lengths[i]), kDamaged);
  return tensor;
}

Tensor from_content(proto::TensorProto& message, DType dtype, const Shape& shape) {
  if (dtype == DType::string) return strings_from_content(message.tensor_content(), shape);
  const size_t bytes = message.tensor_content().size();
  require(bytes % element_size(dtype) == 0 && std::cmp_equal(bytes / element_size(dtype), shape.size()),
          "a constant of type {}{} cannot have {} bytes; the file is damaged", dtype, shape, bytes);
  const std::shared_ptr<std::string> content(message.release_tensor_content());
  if (dtype == DType::boolean) {
    for (char& byte : *content) byte = static_cast<char>(byte != 0);
  }
  return Tensor::view(dtype, shape, content->data(), content);
}

}  // namespace

DType to_dtype(int data_type) {
  switch (data_type > kReferenceOffset ? data_type - kReferenceOffset : data_type) {
    case proto::DT_FLOAT:
      return DType::float32;
    case proto::DT_DOUBLE:
      return DType::float64;
    case proto::DT_HALF:
      return DType::float16;
    case proto::DT_BFLOAT16:
      return DType::bfloat16;
    case proto::DT_QINT8:
    case proto::DT_INT8:
      return DType::int8;
    case proto::DT_QINT16:
    case proto::DT_INT16:
      return DType::int16;
    case proto::DT_QINT32:
    case proto::DT_INT32:
      return DType::int32;
    case proto::DT_INT64:
      return DType::int64;
    case proto::DT_QUINT8:
    case proto::DT_UINT8:
      return DType::uint8;
    case proto::DT_QUINT16:
    case proto::DT_UINT16:
      return DType::uint16;
    case proto::DT_UINT32:
      return DType::uint32;
    case proto::DT_UINT64:
      return DType::uint64;
    case proto::DT_BOOL:
      return DType::boolean;
    case proto::DT_COMPLEX64:
      return DType::complex64;
    case proto::DT_COMPLEX128:
      return DType::complex128;
    case proto::DT_STRING:
      return DType::string;
    case proto::DT_VARIANT:
      return DType::list;
    case proto::DT_RESOURCE:
      return DType::resource;
    default:
      refuse("the data type {} is not supported", proto::DataType_IsValid(data_type)
                                                      ? proto::DataType_Name(data_type)
                                                      : std::to_string(data_type));
  }
}

Shape to_shape(const proto::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return Shape::unranked();
  Shape dims;
  for (const auto& dim : shape.dim()) dims.push_back(std::max(dim.size(), kUnknown));
  return dims;
}

Tensor take_tensor(proto::TensorProto& message) {
  const DType dtype = to_dtype(message.dtype());
  if (is_object(dtype))
    refuse("a constant of type {} is not supported", proto::DataType_Name(message.dtype()));
  const Shape shape = to_shape(message.tensor_shape());
  require(shape.is_static(), "a constant cannot have the shape {}", shape);
  Tensor tensor = message.tensor_content().empty() ? from_values(message, dtype, shape)
                                                   : from_content(message, dtype, shape);
  proto::TensorProto().Swap(&message);
  return tensor;
}

}  // namespace thaw::core
