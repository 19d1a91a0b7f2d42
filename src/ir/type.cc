#include "ir/type.h"

namespace thaw::core {

Type Type::of_partial(const Tensor& elements) {
  const int64_t unknown = std::ranges::count(elements.to_ints(), kUnknownElement);
  if (unknown > 0 && unknown == elements.size()) return {elements.dtype(), elements.shape()};
  return {elements.dtype(), elements.shape(), elements, unknown > 0};
}

std::optional<Ints> Type::partial_ints() const {
  if (value) return value.to_ints();
  if (!shape.is_static() || shape.size() > kMostTrackedElements) return std::nullopt;
  return Ints(shape.size(), kUnknownElement);
}

bool operator==(const Type& a, const Type& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.is_partial == b.is_partial &&
         a.is_vacant == b.is_vacant && identical(a.value, b.value) &&
         (a.element && b.element ? *a.element == *b.element : a.element == b.element);
}

Type widen(const Type& a, const Type& b) {
  require(a.dtype == b.dtype, "a value is {} on one path and {} on another", a.dtype, b.dtype);
  if (a == b) return a;
  if (a.is_vacant != b.is_vacant && compatible(a.shape, b.shape)) return a.is_vacant ? b : a;
  Type widened{a.dtype, widen(a.shape, b.shape)};
  if (a.element && b.element) widened.element = std::make_shared<Type>(widen(*a.element, *b.element));
  return widened;
}

std::string to_string(const Type& type) {
  if (!is_object(type.dtype)) return fmt::format("{}{}", type.dtype, type.shape);
  return type.element ? fmt::format("{}<{}>", type.dtype, *type.element) : std::string(to_string(type.dtype));
}

}  // namespace thaw::core
