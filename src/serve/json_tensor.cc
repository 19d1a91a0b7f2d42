#include "serve/json_tensor.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

namespace thaw::core::serve {
namespace {

using Kind = JsonReader::Kind;

// An empty one takes ten times the memory of its JSON.
constexpr size_t kMostStrings = size_t{1} << 22;

template <typename T>
void append(std::vector<std::byte>& bytes, T value) {
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  bytes.insert(bytes.end(), first, first + sizeof(T));
}

template <typename T>
std::optional<T> parse_integer(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// By way of a double, which is how TensorFlow Serving rounds.
template <typename T>
std::optional<T> parse_float(std::string_view text) {
  double wide = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), wide).ec != std::errc()) {
    // Out of range. Unlike from_chars, this tells too small from too large.
    if (!absl::SimpleAtod({text.data(), text.size()}, &wide) || std::isinf(wide)) return std::nullopt;
  }
  if constexpr (std::is_same_v<T, double>) {
    return wide;
  } else {
    const T value(static_cast<float>(wide));
    return std::isinf(static_cast<float>(value)) == std::isinf(wide) ? std::optional(value) : std::nullopt;
  }
}

std::string read_base64(JsonReader& reader) {
  std::string bytes;
  int members = 0;
  reader.for_each_member([&](const std::string& key) {
    if (++members > 1 || key != "b64" || reader.kind() != Kind::string)
      fail(R"(an object among strings must be {{"b64": "..."}})");
    require(absl::Base64Unescape(reader.string(), &bytes), "Unable to base64 decode");
  });
  require(members == 1, R"(an object among strings must be {{"b64": "..."}})");
  return bytes;
}

[[noreturn]] void fail_ragged(const JsonReader& reader) {
  fail("the lists are not all equally deep and long, as a tensor's are; see {}", reader.excerpt());
}

}  // namespace

bool is_base64_object(JsonReader reader) {
  if (!reader.has_first_key("b64")) return false;
  int members = 0;
  bool has_base64 = false;
  reader.for_each_member([&](const std::string& key) {
    ++members;
    has_base64 = key == "b64" && reader.kind() == Kind::string;
    reader.skip();
  });
  return members == 1 && has_base64;
}

TensorReader::TensorReader(DType dtype, bool takes_booleans)
    : dtype_(dtype), takes_booleans_(takes_booleans) {
  if (is_complex(dtype) || is_object(dtype)) refuse("JSON has no form for {}; post an .npz", dtype);
}

void TensorReader::add(JsonReader& reader) {
  read_level(reader, 0);
  ++count_;
}

// The first element, or the first empty list, settles the rank; the first list of a level its length.
void TensorReader::read_level(JsonReader& reader, size_t level) {
  if (reader.kind() != Kind::list) {
    if (level != dims_.size()) fail_ragged(reader);
    has_rank_ = true;
    return read_element(reader);
  }
  if (level == dims_.size()) {
    if (has_rank_) fail_ragged(reader);
    require(level < kMaxRank, "a tensor has at most {} dimensions", kMaxRank);
    dims_.push_back(kUnknown);
  }
  const JsonReader start = reader;
  int64_t length = 0;
  reader.for_each_item([&] {
    read_level(reader, level + 1);
    ++length;
  });
  has_rank_ = true;
  if (!compatible(dims_[level], length)) fail_ragged(start);
  dims_[level] = length;
}

void TensorReader::read_element(JsonReader& reader) {
  const JsonReader start = reader;
  const Kind kind = reader.kind();
  require(strings_.size() < kMostStrings, "a tensor in JSON has at most {} strings", kMostStrings);
  if (kind == Kind::number && is_number(dtype_) && read_number(reader.number())) return;
  if (kind == Kind::string && dtype_ == DType::string) return strings_.push_back(reader.string());
  if (kind == Kind::object && dtype_ == DType::string) return strings_.push_back(read_base64(reader));
  if (kind == Kind::boolean && dtype_ == DType::boolean) return append(bytes_, reader.boolean());
  if (kind == Kind::boolean && takes_booleans_ && read_number(reader.boolean() ? "1" : "0")) return;
  fail("JSON Value: {} is not of expected type: {}", start.excerpt(), dtype_);
}

bool TensorReader::read_number(std::string_view text) {
  if (!is_number(dtype_)) return false;
  bool fits = false;
  dispatch<float, int32_t, int64_t, uint8_t, double, Float16, BFloat16, int8_t, int16_t, uint16_t, uint32_t,
           uint64_t>(dtype_, [&]<typename T>() {
    std::optional<T> value;
    if constexpr (std::is_integral_v<T>) {
      value = parse_integer<T>(text);
    } else {
      value = parse_float<T>(text);
    }
    fits = value.has_value();
    if (value) append(bytes_, *value);
  });
  return fits;
}

Tensor TensorReader::take_as(const Shape& shape) {
  Tensor tensor = Tensor::allocate(dtype_, shape);
  if (tensor.byte_size() != bytes_.size() + strings_.size() * sizeof(std::string))
    panic("the elements that were read do not fill the shape {}", shape);
  if (dtype_ == DType::string) std::ranges::move(strings_, tensor.data<std::string>());
  if (!bytes_.empty()) std::memcpy(tensor.bytes(), bytes_.data(), bytes_.size());
  return tensor;
}

}  // namespace thaw::core::serve
