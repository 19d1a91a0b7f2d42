#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>

#include "base/dtype.h"
#include "base/shape.h"

namespace thaw::core {

class BufferPool;

// What a list or a resource value holds.
class Object {
 public:
  virtual ~Object() = default;
};

// A run-time value: a dense row-major array, or one Object. Copies share the elements, so only the code
// that allocated a tensor, or holds the only copy (`is_unique`), writes to it.
class Tensor {
 public:
  Tensor() = default;  // no value at all

  // Elements are uninitialised, except that strings are empty.
  static Tensor allocate(DType dtype, const Shape& shape, const BufferPool* pool = nullptr);
  static Tensor zeros(DType dtype, const Shape& shape);
  // Over memory that `owner` keeps alive. With no owner the tensor is borrowed, and valid only as long as
  // its lender says: an arena's tensors and a caller's inputs are such.
  static Tensor view(DType dtype, const Shape& shape, const void* data,
                     std::shared_ptr<const void> owner = {});
  static Tensor of_object(DType dtype, std::shared_ptr<Object> object);
  static Tensor of_ints(std::span<const int64_t> values, DType dtype = DType::int64);  // a vector
  // A scalar of any numeric or boolean type.
  static Tensor of_number(double value, DType dtype);

  template <typename T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor = allocate(kDTypeOf<T>, shape);
    if (tensor.size() != std::ssize(values))
      panic("{} values cannot fill the shape {}", values.size(), shape);
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <typename T>
  static Tensor scalar(T value) {
    Tensor tensor = allocate(kDTypeOf<T>, {});
    *tensor.data<T>() = std::move(value);
    return tensor;
  }

  explicit operator bool() const { return size_ >= 0; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t dim(int64_t axis) const { return shape_[axis]; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * element_size(dtype_); }

  const std::byte* bytes() const { return static_cast<const std::byte*>(data_); }
  std::byte* bytes() { return static_cast<std::byte*>(data_); }
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(checked_data(kDTypeOf<T>));
  }
  template <typename T>
  T* data() {
    return static_cast<T*>(checked_data(kDTypeOf<T>));
  }
  template <typename T>
  std::span<const T> elements() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <typename T>
  std::span<T> elements() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  // The only element; fails if there is not exactly one.
  template <typename T>
  const T& item() const {
    require_one_element();
    return *data<T>();
  }
  template <typename T>
  T& object() const {
    T* held = is_object(dtype_) ? dynamic_cast<T*>(static_cast<Object*>(data_)) : nullptr;
    require(held != nullptr, "this {} is not of the kind that the operation needs", dtype_);
    return *held;
  }

  // The elements of any integer type, and the only element of any integer or any real type.
  Ints to_ints() const;
  int64_t to_int() const;
  double to_number() const;

  // These share the elements.
  Tensor reshaped(const Shape& shape) const;
  // `shape.size()` elements, from the element `offset` on.
  Tensor subrange(int64_t offset, const Shape& shape) const;
  Tensor row(int64_t index) const;  // along the first axis, which it drops

  Tensor clone() const;
  bool is_borrowed() const { return owner_.use_count() == 0; }
  // Whether these elements may be overwritten: Thaw allocated them, and no other tensor shares them.
  bool is_unique() const { return is_writable_ && owner_.use_count() == 1; }
  // A tensor that stays valid: a copy if this one is borrowed. Whatever stores a tensor stores this.
  Tensor retained() const { return is_borrowed() ? clone() : *this; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  // Lets go of the elements; cheaper than assigning an empty tensor.
  void reset() {
    owner_.reset();
    size_ = -1;
  }

 private:
  void* checked_data(DType wanted) const {
    if (dtype_ != wanted) fail_dtype(wanted);
    return data_;
  }
  [[noreturn]] void fail_dtype(DType wanted) const;
  void require_one_element() const;

  DType dtype_ = DType::float32;
  bool is_writable_ = false;
  int64_t size_ = -1;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  Shape shape_;
};

// Copies `count` elements between tensors of one type, strings included. Offsets are not checked.
void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset, int64_t count);

// Equal type, shape and bytes.
bool identical(const Tensor& a, const Tensor& b);

// "float32[2, 3]".
std::string to_string(const Tensor& tensor);

}  // namespace thaw::core

template <>
struct fmt::formatter<thaw::core::Tensor> : thaw::core::FormatsAsString {};
