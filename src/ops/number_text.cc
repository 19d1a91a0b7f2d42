#include "ops/number_text.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <utility>

#include "base/text.h"
#include "ops/rows.h"
#include "ops/widen.h"

// Abseil formats and parses as C does, but whatever the process's locale.

namespace thaw::core {
namespace {

constexpr int64_t kMaxFieldWidth = 1 << 16;
constexpr size_t kLongestNumber = 320;  // before any digits of precision

bool parse(const std::string& text, float& number) { return absl::SimpleAtof(text, &number); }
bool parse(const std::string& text, double& number) { return absl::SimpleAtod(text, &number); }
bool parse(const std::string& text, std::integral auto& number) { return absl::SimpleAtoi(text, &number); }

void infer_as_string(Infer& in) {
  const DType dtype = in.dtype(0);
  if (is_object(dtype)) refuse("a {} cannot be written as text", dtype);
  const std::string& flag = in.attrs.text("flag");
  const std::string& style = in.attrs.text("style");
  require(flag.size() <= 1 && flag.find_first_not_of(" +-0#") == std::string::npos,
          "numbers cannot be filled with {}", quote(flag));
  require(style == "f" || style == "e" || style == "g", "{} is not a style of number", quote(style));
  require(is_float(dtype) || is_complex(dtype) || (style == "f" && in.attrs.integer("precision") < 0),
          "{} has no precision or scientific notation", dtype);
  require(std::max(in.attrs.integer("width"), in.attrs.integer("precision")) <= kMaxFieldWidth,
          "the width and the precision are limited to {}", kMaxFieldWidth);
  in.result(DType::string, in.shape(0));
}

std::string printf_format(const Attrs& attrs, DType dtype) {
  std::string format = "%" + attrs.text("flag");
  if (const int64_t width = attrs.integer("width"); width > 0) format += std::to_string(width);
  if (const int64_t digits = attrs.integer("precision"); digits >= 0) format += "." + std::to_string(digits);
  if (dtype == DType::string) return format + "s";
  if (is_integer(dtype)) return format + (is_signed_integer(dtype) ? "d" : "u");
  return format + attrs.text("style");
}

void run_as_string(KernelCall& k) {
  const std::string format = printf_format(k.attrs, k[0].dtype());
  std::string buffer;
  const auto print = [&](const absl::FormatArg& value, size_t longest = kLongestNumber) {
    // Abseil appends in a destructor, where a lack of memory would end the process.
    buffer.clear();
    buffer.reserve(longest + kMaxFieldWidth);
    if (!absl::FormatUntyped(&buffer, absl::UntypedFormatSpec(format), {value}))
      panic("bad format {}", format);
    return buffer;
  };
  const bool is_boolean = k[0].dtype() == DType::boolean;
  const Tensor x = widened(k[0]);
  dispatch<float, double, int64_t, uint64_t, Complex128, std::string>(x.dtype(), [&]<typename T>() {
    std::ranges::transform(x.elements<T>(), k.output().data<std::string>(), [&](const T& value) {
      if constexpr (std::is_same_v<T, Complex128>) {
        return "(" + print(absl::FormatArg(value.real())) + "," + print(absl::FormatArg(value.imag())) + ")";
      } else if constexpr (std::is_same_v<T, std::string>) {
        return print(absl::FormatArg(value), value.size());
      } else {
        return is_boolean ? std::string(value == T{} ? "false" : "true") : print(absl::FormatArg(value));
      }
    });
  });
}

// With the digits that are always right, unless it takes more to tell the number from its neighbours.
template <typename T>
std::string round_trip_text(T number) {
  if (number != number) return "nan";
  std::string text = absl::StrFormat("%.*g", std::numeric_limits<T>::digits10, number);
  T back{};
  if (parse(text, back) && back == number) return text;
  return absl::StrFormat("%.*g", std::numeric_limits<T>::max_digits10, number);
}

std::string element_text(const Tensor& x) {
  if (x.dtype() == DType::string) return '"' + absl::Utf8SafeCEscape(x.item<std::string>()) + '"';
  const Tensor wide = widened(x);
  if (wide.dtype() == DType::float32) return round_trip_text(wide.item<float>());
  if (wide.dtype() == DType::float64) return round_trip_text(wide.item<double>());
  if (wide.dtype() == DType::uint64) return std::to_string(wide.item<uint64_t>());
  return std::to_string(wide.item<int64_t>());
}

void append_summary(const Tensor& x, int depth, int64_t edge_items, std::string& text) {
  if (x.rank() == 0) {
    text += edge_items > 0 ? element_text(x) : "...";
    return;
  }
  const std::string gap = x.rank() == 1 ? " " : std::string(x.rank() - 1, '\n') + std::string(depth + 1, ' ');
  const int64_t length = x.dim(0);
  text += '[';
  for (int64_t i = 0; i < length; ++i) {
    const bool is_skipped = i >= edge_items && i < length - edge_items;
    if (i > 0 || is_skipped) text += gap;
    if (is_skipped) {
      text += "...";
      i = length - edge_items - 1;
    } else {
      append_summary(x.row(i), depth + 1, edge_items, text);
    }
  }
  text += ']';
}

void infer_format(Infer& in) {
  const size_t pieces = in.attrs.get<Strings>("pieces").size();
  require(std::cmp_equal(pieces, in.count() + 1), "the template has {} placeholders for {} tensors",
          pieces - 1, in.count());
  for (int i = 0; i < in.count(); ++i) {
    if (is_object(in.dtype(i)) || is_complex(in.dtype(i))) refuse("a {} cannot be formatted", in.dtype(i));
  }
  in.result(DType::string, {});
}

void run_format(KernelCall& k) {
  const Strings& pieces = k.attrs.get<Strings>("pieces");
  const int64_t edge_items = k.attrs.integer("edge_items");
  std::string text = pieces[0];
  for (int i = 0; i < k.count(); ++i) {
    append_summary(k[i], 0, edge_items < 0 ? k[i].size() : std::min(edge_items, k[i].size()), text);
    text += pieces[i + 1];
  }
  *k.output().data<std::string>() = std::move(text);
}

}  // namespace

void parse_numbers(std::span<const std::string> texts, Tensor& numbers) {
  dispatch<float, double, int32_t, int64_t, uint32_t, uint64_t>(numbers.dtype(), [&]<typename T>() {
    T* number = numbers.data<T>();
    for (const std::string& text : texts) {
      if (!parse(text, *number++)) fail("{} is not a valid {}", quote(text), numbers.dtype());
    }
  });
}

const OpDef op::as_string{
    .name = "AsString", .operands = {1}, .infer = infer_as_string, .reference = run_as_string};

const OpDef op::parse_number{
    .name = "ParseNumber",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_dtype(in, 0, DType::string);
          in.result(in.attrs.dtype("dtype"), in.shape(0));
        },
    .reference = [](KernelCall& k) { parse_numbers(k[0].elements<std::string>(), k.output()); },
};

const OpDef op::format_tensors{
    .name = "FormatTensors", .operands = {0, Arity::kAny}, .infer = infer_format, .reference = run_format};

}  // namespace thaw::core
