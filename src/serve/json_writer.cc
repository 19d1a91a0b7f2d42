#include "serve/json_writer.h"

#include <absl/strings/escaping.h>

#include <charconv>
#include <cmath>

#include "base/convert.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core::serve {
namespace {

template <typename T>
void write_number(std::string& out, T value) {
  char digits[32];
  out.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
}

template <typename T>
void write_real(std::string& out, T value) {
  if (std::isnan(value)) {
    out += "NaN";
  } else if (std::isinf(value)) {
    out += value > 0 ? "Infinity" : "-Infinity";
  } else {
    const size_t start = out.size();
    write_number(out, value);
    if (out.find_first_of(".e", start) == out.npos) out += ".0";
  }
}

void write_utf8(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (static_cast<uint8_t>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
  }
  out += '"';
}

Tensor widened(std::string_view name, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (is_complex(dtype)) refuse("JSON has no form for {}, the type of {}; post an .npz", dtype, quote(name));
  if (dtype == DType::float16 || dtype == DType::bfloat16) return convert(tensor, DType::float32);
  return is_integer(dtype) && dtype != DType::uint64 ? convert(tensor, DType::int64) : tensor;
}

void require_within(double bytes, size_t most_bytes) {
  require(bytes <= static_cast<double>(most_bytes),
          "the answer would be more than {} bytes; send less at once", most_bytes);
}

}  // namespace

void write_text(std::string& out, std::string_view text) {
  write_utf8(out, is_utf8(text) ? std::string(text) : printable(text));
}

TensorWriter::TensorWriter(std::string_view name, const Tensor& tensor, size_t most_bytes)
    : tensor_(widened(name, tensor)), is_binary_(name.ends_with("_bytes")), most_bytes_(most_bytes) {
  // An empty tensor costs its sender nothing, however many empty lists it is written as.
  double lists = 1;
  for (int axis = 0; axis < tensor.rank() && tensor.dim(axis) > 0; ++axis)
    lists *= static_cast<double>(tensor.dim(axis));
  require_within(lists * 3, most_bytes);
}

void TensorWriter::write_from(std::string& out, int axis) {
  require_within(static_cast<double>(out.size()), most_bytes_);
  if (axis == tensor_.rank()) return write_element(out, next_++);
  out += '[';
  for (int64_t i = 0, length = tensor_.dim(axis); i < length; ++i) {
    if (i > 0) out += ", ";
    write_from(out, axis + 1);
  }
  out += ']';
}

void TensorWriter::write_element(std::string& out, int64_t index) const {
  switch (tensor_.dtype()) {
    case DType::float32:
      return write_real(out, tensor_.data<float>()[index]);
    case DType::float64:
      return write_real(out, tensor_.data<double>()[index]);
    case DType::int64:
      return write_number(out, tensor_.data<int64_t>()[index]);
    case DType::uint64:
      return write_number(out, tensor_.data<uint64_t>()[index]);
    case DType::boolean:
      out += tensor_.data<bool>()[index] ? "true" : "false";
      return;
    default:
      const std::string& bytes = tensor_.data<std::string>()[index];
      if (!is_binary_ && is_utf8(bytes)) return write_utf8(out, bytes);
      out += R"({"b64": ")" + absl::Base64Escape(bytes) + "\"}";
  }
}

}  // namespace thaw::core::serve
