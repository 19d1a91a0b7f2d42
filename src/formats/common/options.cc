#include "formats/common/options.h"

#include <cctype>
#include <charconv>

#include "base/convert.h"
#include "base/text.h"
#include "formats/common/words.h"

namespace thaw::core {
namespace {

template <typename T>
Tensor parse_number(std::string_view word, DType dtype) {
  T number{};
  const auto [end, error] =
      std::from_chars(word.data() + (word.starts_with('+') ? 1 : 0), word.data() + word.size(), number);
  const Tensor wide = Tensor::scalar(number);
  Tensor value = convert(wide, dtype);
  const bool fits = !is_integer(dtype) || identical(convert(value, wide.dtype()), wide);
  require(error == std::errc{} && end == word.data() + word.size() && fits, "{} is not a value of type {}",
          quote(word), dtype);
  return value;
}

Tensor parse_element(std::string_view word, DType dtype) {
  if (dtype == DType::boolean) {
    require(is_one_of(word, "true false 1 0"), "{} is neither true nor false", quote(word));
    return Tensor::scalar(word == "true" || word == "1");
  }
  if (is_signed_integer(dtype)) return parse_number<int64_t>(word, dtype);
  return is_integer(dtype) ? parse_number<uint64_t>(word, dtype) : parse_number<double>(word, dtype);
}

// Open dimensions are 1, except that the last of them takes what is left over.
Shape shape_holding(int64_t count, Shape shape) {
  if (!shape.has_rank()) return count == 1 ? Shape{} : Shape{count};
  int last_open = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != kUnknown) continue;
    shape.set(axis, 1);
    last_open = axis;
  }
  if (last_open >= 0 && shape.size() > 0) shape.set(last_open, std::max<int64_t>(count / shape.size(), 1));
  return shape;
}

}  // namespace

Tensor parse_value(const std::string& text, const Type& type) {
  std::vector<Tensor> elements;
  if (type.dtype == DType::string) {
    elements.push_back(Tensor::scalar(text));
  } else {
    std::string plain = text;
    for (char& c : plain)
      c = c == ',' || c == '[' || c == ']' ? ' '
                                           : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    for (const std::string_view word : words(plain)) {
      if (!word.empty()) elements.push_back(parse_element(word, type.dtype));
    }
  }
  const int64_t count = std::ssize(elements);
  Tensor value = Tensor::allocate(type.dtype, shape_holding(count, type.shape));
  require(count == value.size() || count == 1, "{} values do not fit {}", count, type);
  for (int64_t i = 0; i < value.size(); ++i) copy_elements(elements[i % count], 0, value, i, 1);
  return value;
}

void override_shape(std::string_view name, Type& type, const Shape& shape) {
  require(!type.shape.has_rank() || type.shape.rank() == shape.rank(),
          "--shape gives {} {} dimensions, but it is {}", quote(name), shape.rank(), type);
  type.shape = shape;
}

void fail_unnamed_shape(std::span<const std::string> inputs) {
  fail("--shape needs a name, as in --shape NAME=1,224,224,3; the inputs are [{}]", printable(join(inputs)));
}

void fail_misnamed_shape(std::string_view name, std::span<const std::string> inputs) {
  fail("--shape: there is no input {}; {}", quote(name), suggest(name, inputs));
}

}  // namespace thaw::core
