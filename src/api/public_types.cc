#include "api/public_types.h"

#include "base/text.h"

namespace thaw {

core::DType to_core(DType dtype) {
  core::require(dtype >= DType::float32 && dtype <= DType::string, "there is no type numbered {}",
                static_cast<int>(dtype));
  return static_cast<core::DType>(dtype);
}

DType to_public(core::DType dtype) {
  if (core::is_object(dtype)) core::refuse("a {} is not an array; choose other inputs or outputs", dtype);
  return static_cast<DType>(dtype);
}

std::optional<Shape> to_public(const core::Shape& shape) {
  if (!shape.has_rank()) return std::nullopt;
  return Shape(shape.begin(), shape.end());
}

Tensor to_public(const core::Tensor& tensor) {
  return detail::Access::make<Tensor>(to_public(tensor.dtype()),
                                      Shape(tensor.shape().begin(), tensor.shape().end()),
                                      std::shared_ptr<const void>(tensor.owner(), tensor.bytes()));
}

core::Tensor borrow(const Tensor& tensor) {
  return core::Tensor::view(to_core(tensor.dtype()), core::Shape(tensor.shape()), tensor.data());
}

Error to_public(const core::Error& error) {
  Error::Kind kind = Error::Kind::internal;
  if (error.fault() == core::Fault::bad_input) kind = Error::Kind::bad_input;
  if (error.fault() == core::Fault::unsupported) kind = Error::Kind::unsupported;
  if (error.fault() == core::Fault::interrupted) kind = Error::Kind::cancelled;
  return {kind, error.what()};
}

core::Error to_core(const Error& error) {
  core::Fault fault = core::Fault::internal;
  if (error.kind() == Error::Kind::bad_input) fault = core::Fault::bad_input;
  if (error.kind() == Error::Kind::unsupported) fault = core::Fault::unsupported;
  return {fault, error.what()};
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<const void> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {
  size_ = borrow(*this).size();
  core::require(data_ != nullptr || size_ == 0, "a tensor with elements cannot view a null pointer");
}

Tensor Tensor::view(DType dtype, const void* data, Shape shape) {
  return translating([&] { return Tensor(dtype, std::move(shape), {std::shared_ptr<void>(), data}); });
}

void Tensor::require_dtype(DType wanted) const {
  if (dtype_ == wanted) return;
  throw Error(Error::Kind::bad_input,
              fmt::format("the elements are {}, not {}", to_core(dtype_), to_core(wanted)));
}

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &std::pair<std::string, Tensor>::first);
  if (found != entries_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.push_back(entry.first);
  throw Error(Error::Kind::bad_input, fmt::format("the model has no output named {}; {}", core::quote(name),
                                                  core::suggest(name, names)));
}

}  // namespace thaw
