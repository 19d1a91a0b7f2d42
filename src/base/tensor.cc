#include "base/tensor.h"

#include <cstring>

#include "base/convert.h"
#include "base/memory.h"

namespace thaw::core {

Tensor Tensor::view(DType dtype, const Shape& shape, const void* data, std::shared_ptr<const void> owner) {
  require(shape.is_static(), "a tensor cannot have the shape {}", shape);
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.size_ = shape.size();
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::allocate(DType dtype, const Shape& shape, const BufferPool* pool) {
  if (is_object(dtype)) refuse("a tensor of {} elements is not supported", dtype);
  Tensor tensor = view(dtype, shape, nullptr);
  std::shared_ptr<void> memory =
      pool ? pool->allocate(tensor.byte_size()) : allocate_bytes(tensor.byte_size());
  if (dtype == DType::string) {
    auto* strings = static_cast<std::string*>(memory.get());
    std::uninitialized_default_construct_n(strings, tensor.size_);
    memory = {strings, [memory, count = tensor.size_](std::string* first) { std::destroy_n(first, count); }};
  }
  tensor.data_ = memory.get();
  tensor.owner_ = std::move(memory);
  tensor.is_writable_ = true;
  return tensor;
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor = allocate(dtype, shape);
  if (is_plain(dtype)) std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::of_object(DType dtype, std::shared_ptr<Object> object) {
  const Object* address = object.get();
  Tensor tensor = view(dtype, {}, address, std::move(object));
  tensor.is_writable_ = true;
  return tensor;
}

Tensor Tensor::of_ints(std::span<const int64_t> values, DType dtype) {
  return convert(view(DType::int64, {std::ssize(values)}, values.data()), dtype).retained();
}

Tensor Tensor::of_number(double value, DType dtype) { return convert(scalar(value), dtype); }

Ints Tensor::to_ints() const {
  if (dtype_ == DType::int32) return {data<int32_t>(), data<int32_t>() + size_};
  require(is_integer(dtype_), "expected integers, not {}", *this);
  const Tensor wide = convert(*this, DType::int64);
  return {wide.data<int64_t>(), wide.data<int64_t>() + size_};
}

int64_t Tensor::to_int() const {
  if (dtype_ == DType::int32) return item<int32_t>();
  require(is_integer(dtype_), "expected an integer, not {}", *this);
  return convert(*this, DType::int64).item<int64_t>();
}

double Tensor::to_number() const { return convert(*this, DType::float64).item<double>(); }

Tensor Tensor::reshaped(const Shape& shape) const {
  require(shape.is_static() && shape.size() == size_, "{} cannot take the shape {}", *this, shape);
  Tensor tensor = *this;
  tensor.shape_ = shape;
  return tensor;
}

Tensor Tensor::subrange(int64_t offset, const Shape& shape) const {
  const int64_t count = shape.size();
  require(shape.is_static() && offset >= 0 && offset <= size_ - count, "{} has no {} elements at {}", *this,
          count, offset);
  Tensor tensor = *this;
  tensor.shape_ = shape;
  tensor.size_ = count;
  tensor.data_ = tensor.bytes() + offset * element_size(dtype_);
  return tensor;
}

Tensor Tensor::row(int64_t index) const {
  require(index >= 0 && index < dim(0), "index {} is out of range for {}", index, *this);
  const Shape shape = shape_.slice(1);
  return subrange(index * shape.size(), shape);
}

Tensor Tensor::clone() const {
  Tensor copy = allocate(dtype_, shape_);
  copy_elements(*this, 0, copy, 0, size_);
  return copy;
}

void Tensor::fail_dtype(DType wanted) const { fail("expected {} elements, not {}", wanted, *this); }

void Tensor::require_one_element() const { require(size_ == 1, "expected a single value, not {}", *this); }

void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count) {
  require(from.dtype() == to.dtype(), "expected {} elements, not {}", to.dtype(), from);
  if (from.dtype() == DType::string) {
    std::copy_n(from.data<std::string>() + from_offset, count, to.data<std::string>() + to_offset);
  } else if (count > 0) {
    const size_t width = element_size(from.dtype());
    std::memcpy(to.bytes() + to_offset * width, from.bytes() + from_offset * width, count * width);
  }
}

bool identical(const Tensor& a, const Tensor& b) {
  if (!a || !b) return !a && !b;
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.bytes() == b.bytes() || a.size() == 0) return true;
  if (a.dtype() == DType::string)
    return std::ranges::equal(a.elements<std::string>(), b.elements<std::string>());
  return is_plain(a.dtype()) && std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

std::string to_string(const Tensor& tensor) { return fmt::format("{}{}", tensor.dtype(), tensor.shape()); }

}  // namespace thaw::core
