#include "formats/tensorflow/input_types.h"

#include <cctype>
#include <charconv>

#include "base/convert.h"
#include "base/text.h"
#include "formats/tensorflow/op_kinds.h"

namespace thaw::core {
namespace {

// Up to this version, a Placeholder wrote an unknown shape as that of a scalar.
constexpr int kLastAmbiguousScalarVersion = 21;

Type pipeline_type(std::string_view op, const Attrs& attrs, int index) {
  const auto& dtypes =
      attrs.get<std::vector<DType>>(op.starts_with("Queue") ? "component_types" : "output_types");
  require(index < std::ssize(dtypes), "it has no output {}", index);
  const auto shapes = attrs.get_or<std::vector<Shape>>("output_shapes", {});
  Type type{dtypes[index], index < std::ssize(shapes) ? shapes[index] : Shape::unranked()};
  // The size of a training batch does not bind inference.
  if (type.shape.rank() > 0) type.shape.set(0, kUnknown);
  return type;
}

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

std::optional<Type> declared_type(const SourceGraph& graph, Port port) {
  const std::string_view op = graph[port.node].op;
  if (is_one_of(op, kPipelineOps)) return pipeline_type(op, graph.attrs(port.node), port.index);
  if (!op.starts_with("Placeholder")) return std::nullopt;
  require(port.index == 0, "it has no output {}", port.index);
  const Attrs attrs = graph.attrs(port.node);
  Type type{attrs.dtype("dtype"), attrs.get_or("shape", Shape::unranked())};
  if (op == "Placeholder" && type.shape.rank() == 0 &&
      graph.model().producer_version() <= kLastAmbiguousScalarVersion)
    type.shape = Shape::unranked();
  return type;
}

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

}  // namespace thaw::core
