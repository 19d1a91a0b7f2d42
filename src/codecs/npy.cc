#include "codecs/npy.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/convert.h"
#include "base/text.h"

namespace thaw::core {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f4", DType::float32},   {"f8", DType::float64},     {"f2", DType::float16}, {"i1", DType::int8},
    {"i2", DType::int16},     {"i4", DType::int32},       {"i8", DType::int64},   {"u1", DType::uint8},
    {"u2", DType::uint16},    {"u4", DType::uint32},      {"u8", DType::uint64},  {"b1", DType::boolean},
    {"c8", DType::complex64}, {"c16", DType::complex128},
};

struct Layout {
  DType dtype = DType::string;
  size_t width = 0;       // of an element, in bytes
  size_t word_width = 0;  // of the parts of an element that have a byte order
  bool is_big_endian = false;
  bool is_fortran = false;
  Shape shape;
};

[[noreturn]] void fail_header() { fail("the array's header is damaged; save it again with numpy"); }

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

// The header, which is a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t position = header.find(key);
  if (position == std::string_view::npos) fail_header();
  const std::string_view rest = without_leading(header.substr(position + key.size()), "'\" ");
  if (!rest.starts_with(':')) fail_header();
  return without_leading(rest.substr(1), " ");
}

// Takes a number off the front of `text`.
template <typename Number>
Number take_number(std::string_view& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || text.starts_with('-')) fail_header();
  text.remove_prefix(end - text.data());
  return number;
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail_header();
  Shape shape;
  // Python 2 wrote an L after each number.
  for (text = without_leading(text, "( "); !text.starts_with(')'); text = without_leading(text, "L, ")) {
    shape.push_back(take_number<int64_t>(text));
  }
  return shape;
}

Layout parse_element_type(std::string_view text) {
  require(!text.starts_with('['), "the array has named fields; save each field as an array of its own");
  text = without_leading(text, "'\"");
  text = text.substr(0, text.find_first_of("'\""));
  Layout layout{.is_big_endian = text.starts_with('>')};
  std::string_view code = without_leading(text, "<>|=");
  require(!code.starts_with('O'),
          "the array holds pickled Python objects, which Thaw never loads; save it with a numeric type, or "
          "strings with astype('S')");
  if (code.starts_with('S') || code.starts_with('U')) {
    layout.word_width = code.starts_with('U') ? sizeof(char32_t) : 1;
    code.remove_prefix(1);
    layout.width = take_number<uint32_t>(code) * layout.word_width;
    return layout;
  }
  const auto* known = std::ranges::find_if(kTypeCodes, [&](const auto& row) { return row.first == code; });
  if (known == std::end(kTypeCodes)) {
    fail("the array has numpy's type {}, which no model takes; convert it with astype", quote(text));
  }
  layout.dtype = known->second;
  layout.width = element_size(layout.dtype);
  layout.word_width = is_complex(layout.dtype) ? layout.width / 2 : layout.width;
  return layout;
}

// Takes the magic, the version and the header off the front of `bytes`.
Layout take_header(std::string_view& bytes) {
  require(is_npy(bytes), "it is not an array in numpy's .npy format");
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (bytes.size() < kLengthOffset + sizeof(uint32_t)) fail_header();
  const size_t length_width = bytes[kMagic.size()] == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kLengthOffset, length_width);
  bytes.remove_prefix(kLengthOffset + length_width);
  if (length > bytes.size()) fail_header();
  const std::string_view header = bytes.substr(0, length);
  bytes.remove_prefix(length);

  Layout layout = parse_element_type(value_of(header, "descr"));
  layout.is_fortran = value_of(header, "fortran_order").starts_with("True");
  layout.shape = parse_shape(value_of(header, "shape"));
  return layout;
}

// The bytes of the elements in row-major order and this machine's byte order.
Tensor rearranged(std::string_view stored, const Layout& layout) {
  Tensor result = Tensor::allocate(DType::uint8, {std::ssize(stored)});
  std::byte* target = result.bytes();
  if (layout.is_fortran) {
    const PerAxis strides = row_major_strides(layout.shape);
    Ints index(layout.shape.rank());
    int64_t position = 0;
    for (size_t offset = 0; offset < stored.size(); offset += layout.width) {
      std::memcpy(target + position * layout.width, stored.data() + offset, layout.width);
      for (int axis = 0; axis < layout.shape.rank(); ++axis) {
        position += strides[axis];
        if (++index[axis] < layout.shape[axis]) break;
        position -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  } else {
    std::ranges::copy(std::as_bytes(std::span(stored)), target);
  }
  if (layout.is_big_endian) {
    for (size_t offset = 0; offset < stored.size(); offset += layout.word_width) {
      std::reverse(target + offset, target + offset + layout.word_width);
    }
  }
  return result;
}

template <typename Char>
std::basic_string_view<Char> unpadded(const std::byte* element, size_t width) {
  const std::basic_string_view<Char> text(reinterpret_cast<const Char*>(element), width / sizeof(Char));
  return text.substr(0, text.find_last_not_of(Char{}) + 1);
}

std::string to_utf8(std::u32string_view text) {
  try {
    return std::filesystem::path(text).string();
  } catch (const std::system_error&) {
    fail("the array holds a string that is not valid Unicode; save it as bytes");
  }
}

Tensor decode_strings(const std::byte* elements, const Layout& layout) {
  Tensor strings = Tensor::allocate(DType::string, layout.shape);
  for (std::string& text : strings.elements<std::string>()) {
    text = layout.word_width == 1 ? std::string(unpadded<char>(elements, layout.width))
                                  : to_utf8(unpadded<char32_t>(elements, layout.width));
    elements += layout.width;
  }
  return strings;
}

// One row of bytes for each string.
Tensor padded_strings(const Tensor& strings) {
  int64_t width = 1;
  for (const std::string& text : strings.elements<std::string>()) width = std::max(width, std::ssize(text));
  Tensor rows = Tensor::zeros(DType::uint8, {strings.size(), width});
  std::byte* row = rows.bytes();
  for (const std::string& text : strings.elements<std::string>()) {
    std::memcpy(row, text.data(), text.size());
    row += width;
  }
  return rows;
}

std::string format_header(std::string_view type, const Shape& shape) {
  std::string text = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                                 join(shape.dims()), shape.rank() == 1 ? "," : "");
  constexpr size_t kPrefix = kMagic.size() + 4;
  text.resize(round_up(kPrefix + text.size() + 1, kHeaderAlignment) - kPrefix, ' ');
  text.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(text.size()),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor decode_npy(std::string_view bytes, const std::shared_ptr<const void>& owner) {
  const Layout layout = take_header(bytes);
  const auto count = static_cast<size_t>(layout.shape.size());
  if (count > bytes.size() / std::max<size_t>(layout.width, 1)) {
    fail("it is cut short: {} bytes cannot hold {}{}; copy or save it again", bytes.size(), layout.dtype,
         layout.shape);
  }
  bytes = bytes.substr(0, count * layout.width);

  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % alignof(std::max_align_t) == 0;
  const Tensor raw = is_aligned && !layout.is_fortran && !layout.is_big_endian
                         ? Tensor::view(DType::uint8, {std::ssize(bytes)}, bytes.data(), owner)
                         : rearranged(bytes, layout);
  if (layout.dtype == DType::string) return decode_strings(raw.bytes(), layout);
  // A file may hold any byte for true.
  if (layout.dtype == DType::boolean) return convert(raw, DType::boolean).reshaped(layout.shape);
  return Tensor::view(layout.dtype, layout.shape, raw.bytes(), raw.owner());
}

EncodedNpy encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) {
    Tensor rows = padded_strings(tensor);
    return {format_header(fmt::format("|S{}", rows.dim(1)), tensor.shape()), std::move(rows)};
  }
  const DType dtype = tensor.dtype() == DType::bfloat16 ? DType::float32 : tensor.dtype();
  const auto* known = std::ranges::find_if(kTypeCodes, [&](const auto& row) { return row.second == dtype; });
  if (known == std::end(kTypeCodes)) refuse("a {} cannot be saved as an array", dtype);
  const std::string type = fmt::format("{}{}", element_size(dtype) == 1 ? '|' : '<', known->first);
  return {format_header(type, tensor.shape()), convert(tensor, dtype)};
}

bool loses_trailing_nuls(const Tensor& tensor) {
  return tensor.dtype() == DType::string &&
         std::ranges::any_of(tensor.elements<std::string>(),
                             [](const std::string& text) { return text.ends_with('\0'); });
}

}  // namespace thaw::core
