#include "python/arrays.h"

#include <bit>
#include <optional>

#include "base/convert.h"
#include "base/text.h"
#include "python/device_arrays.h"
#include "python/gil.h"

namespace thaw::core {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// By the codes of Python's struct module.
std::optional<DType> dtype_of(const Py_buffer& buffer) {
  const std::string_view format = buffer.format;
  if (format == "f") return DType::float32;
  if (format == "d") return DType::float64;
  if (format == "e") return DType::float16;
  if (format == "?") return DType::boolean;
  if (format == "Zf") return DType::complex64;
  if (format == "Zd") return DType::complex128;
  if (format.size() != 1) return std::nullopt;
  const auto of_width = [&](DType narrowest) {
    return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero<size_t>(buffer.itemsize));
  };
  if (format.find_first_of("bhilq") == 0) return of_width(DType::int8);
  if (format.find_first_of("BHILQ") == 0) return of_width(DType::uint8);
  return std::nullopt;
}

Tensor read_strings(nb::handle value, const ArraySpec& input) {
  const nb::object shape_and_items =
      call_helper("flatten_strings", nb::make_tuple(value, to_python(quote(input.name))));
  Shape shape;
  for (const nb::handle dim : shape_and_items[0]) shape.push_back(nb::cast<int64_t>(dim));
  Tensor strings = Tensor::allocate(DType::string, shape);
  const nb::object items = shape_and_items[1];
  size_t index = 0;
  for (std::string& text : strings.elements<std::string>()) text = from_python(items[index++]);
  return strings;
}

nb::object strings_to_numpy(const Tensor& strings) {
  nb::list items;
  for (const std::string& text : strings.elements<std::string>()) {
    items.append(nb::bytes(text.data(), text.size()));
  }
  nb::list shape;
  for (const int64_t dim : strings.shape()) shape.append(dim);
  return call_helper("object_array", nb::make_tuple(items, shape));
}

}  // namespace

nb::object call_helper(const char* name, const nb::tuple& arguments) {
  const nb::object helper = nb::module_::import_("thaw._arrays").attr(name);
  return checked(without_unwinding([&] { return PyObject_CallObject(helper.ptr(), arguments.ptr()); }));
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::Bool;
  if (is_float(dtype)) code = dtype == DType::bfloat16 ? Code::Bfloat : Code::Float;
  if (is_integer(dtype)) code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (is_complex(dtype)) code = Code::Complex;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

nb::capsule share_owner(const Tensor& tensor) {
  using Owner = std::shared_ptr<const void>;
  return {new Owner(tensor.owner()), [](void* held) noexcept { delete static_cast<Owner*>(held); }};
}

nb::str to_python(std::string_view text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape")));
}

std::string from_python(nb::handle text) {
  const nb::object encoded = nb::isinstance<nb::bytes>(text)
                                 ? nb::borrow(text)
                                 : checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  const auto bytes = nb::borrow<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

FeedReader::~FeedReader() {
  for (Py_buffer& buffer : borrowed_) PyBuffer_Release(&buffer);
}

Tensor FeedReader::borrow(nb::handle value, int access) {
  if (nb::isinstance<nb::bytes>(value)) return {};
  Py_buffer& buffer = borrowed_.emplace_back();
  if (PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | access) != 0) {
    PyErr_Clear();
    borrowed_.pop_back();
    return {};
  }
  const std::optional<DType> dtype = dtype_of(buffer);
  if (!dtype) return {};
  const size_t alignment = element_size(*dtype) / (is_complex(*dtype) ? 2 : 1);
  if (buffer.len > 0 && reinterpret_cast<uintptr_t>(buffer.buf) % alignment != 0) return {};
  return Tensor::view(*dtype, Shape(std::span<const int64_t>(buffer.shape, buffer.ndim)), buffer.buf);
}

Tensor FeedReader::borrow_from_device(nb::handle value, const ArraySpec& spec) {
  nb::object keeper;
  Tensor tensor = borrow_device_array(value, spec, engine_, keeper);
  if (tensor) on_device_.push_back(std::move(keeper));
  return tensor;
}

void FeedReader::wait() const {
  if (!on_device_.empty()) wait_for_lenders(engine_);
}

Tensor FeedReader::read(nb::handle value, const ArraySpec& input) {
  if (input.dtype == DType::string) return read_strings(value, input);
  Tensor feed = borrow(value);
  if (!feed) feed = borrow_from_device(value, input);
  if (!feed) {
    feed = borrow(call_helper(
        "plain_array", nb::make_tuple(value, to_python(quote(input.name)), to_python(describe_type(input)))));
  }
  require(static_cast<bool>(feed), "the feed of the input {} has a type that no model takes",
          quote(input.name));
  return convert_feed(feed, input);
}

Tensor FeedReader::lend(nb::handle value, const ArraySpec& output) {
  if (!is_plain(output.dtype) || output.dtype == DType::bfloat16) {
    fail("the output {} is {}, which `out` cannot take; leave it out", quote(output.name), output.dtype);
  }
  Tensor destination = borrow(value, PyBUF_WRITABLE);
  if (!destination) destination = borrow_from_device(value, output);
  if (!destination) destination = borrow(call_helper("from_dlpack", nb::make_tuple(value)), PyBUF_WRITABLE);
  if (!destination) {
    fail("the buffer of the output {} must be a writable C-contiguous array of {}", quote(output.name),
         describe_type(output));
  }
  return destination;
}

nb::object to_numpy(Tensor tensor) {
  if (tensor.dtype() == DType::string) return strings_to_numpy(tensor);
  if (tensor.dtype() == DType::bfloat16) tensor = convert(tensor, DType::float32);
  std::array<size_t, kMaxRank> dims{};
  std::ranges::copy(tensor.shape(), dims.begin());
  return nb::ndarray<nb::numpy>(tensor.bytes(), tensor.rank(), dims.data(), share_owner(tensor), nullptr,
                                to_dlpack(tensor.dtype()))
      .cast();
}

Strings to_strings(const nb::list& list) {
  Strings strings;
  for (const nb::handle item : list) strings.push_back(from_python(item));
  return strings;
}

}  // namespace thaw::core
