#include "python/device_arrays.h"

#include <nanobind/ndarray.h>

#include "base/text.h"
#include "device/context.h"
#include "python/arrays.h"

namespace thaw::core {
namespace {

// DLPack's number for CUDA's default stream, which the lender makes wait for its own.
constexpr int kDefaultStream = 1;

using Array = nb::ndarray<nb::ro>;

std::optional<DType> dtype_of(const Array& array) {
  for (auto dtype = DType::float32; is_plain(dtype);
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    if (to_dlpack(dtype) == array.dtype()) return dtype;
  }
  return std::nullopt;
}

bool is_row_major(const Array& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= static_cast<int64_t>(array.shape(axis))) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return array.size() == 0;
  }
  return true;
}

}  // namespace

Tensor borrow_device_array(nb::handle value, const ArraySpec& spec, const Engine& engine,
                           nb::object& keeper) {
  const nb::object ordinal = call_helper("cuda_ordinal", nb::make_tuple(value));
  if (ordinal.is_none()) return {};
  require(engine.cuda_ordinal() == nb::cast<int>(ordinal),
          "the array for {} is on cuda:{}; move it, or load the model with that device", quote(spec.name),
          nb::cast<int>(ordinal));
  const nb::object capsule =
      call_helper("cuda_capsule", nb::make_tuple(value, to_python(quote(spec.name)), kDefaultStream));
  Array array;
  require(nb::try_cast(capsule, array, false), "the array for {} gave no DLPack tensor", quote(spec.name));
  keeper = nb::capsule(new Array(array), [](void* held) noexcept { delete static_cast<Array*>(held); });
  require(dtype_of(array) == spec.dtype && is_row_major(array),
          "the array for {} is on the GPU, so it must be contiguous and of the type {}", quote(spec.name),
          spec.dtype);
  return device::device_tensor(spec.dtype, Shape(std::span(array.shape_ptr(), array.ndim())),
                               const_cast<void*>(array.data()), [] {});
}

void wait_for_lenders(const Engine& engine) { engine.device()->device().wait_for(kDefaultStream); }

nb::object to_device_array(const Tensor& tensor, const Engine& engine) {
  std::array<size_t, kMaxRank> dims{};
  std::ranges::copy(tensor.shape(), dims.begin());
  return nb::ndarray<nb::array_api>(const_cast<std::byte*>(tensor.bytes()), tensor.rank(), dims.data(),
                                    share_owner(tensor), nullptr, to_dlpack(tensor.dtype()),
                                    nb::device::cuda::value, engine.cuda_ordinal().value_or(0))
      .cast();
}

}  // namespace thaw::core
