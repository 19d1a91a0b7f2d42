#include "formats/openvino/writer/translation.h"

#include "base/convert.h"

namespace thaw::core::openvino {

Ref Step::map(Kind kind, const Refs& refs, Attrs settings, std::optional<DType> dtype) const {
  Shape shape;
  for (const Ref& ref : refs) shape = broadcast(shape, ref.shape);
  if (refs.size() > 1) settings.set("auto_broadcast", word("numpy"));
  return emit(kind, refs, settings, {dtype.value_or(refs.back().dtype), shape});
}

Ref Step::cast(const Ref& x, DType dtype) const {
  if (x.dtype == dtype) return x;
  return x.constant ? Ref(convert(x.constant, dtype))
                    : map("Convert", {x}, {{"destination_type", dtype}}, dtype);
}

Ref Step::reshape(const Ref& x, const Shape& shape) const {
  if (x.shape == shape) return x;
  if (x.constant && shape.is_static()) return x.constant.reshaped(shape);
  return emit("Reshape", {x, Tensor::of_ints(shape.dims())}, {{"special_zero", false}}, {x.dtype, shape});
}

Ref Step::assure(const Ref& x, const Shape& shape) const {
  if (shape.is_static()) return reshape(x, shape);
  if (shape == Shape::of_rank(shape.rank()) || std::ranges::count(shape, 0) > 0) return x;
  Ints sizes(shape.begin(), shape.end());
  std::ranges::replace(sizes, kUnknown, 0);
  return emit("Reshape", {x, ints(sizes)}, {{"special_zero", true}}, {x.dtype, shape});
}

Ref Step::shape_of(const Ref& x) const {
  if (x.shape.is_static()) return Tensor::of_ints(x.shape.dims());
  return emit({"ShapeOf", 3}, {x}, {{"output_type", DType::int64}}, {DType::int64, {x.shape.rank()}});
}

Ref Step::vector(size_t i) const {
  const Tensor* known = node.input(i)->type.known_value();
  const Ref x = known ? Ref(*known) : operands[i];
  return cast(reshape(x, {x.shape.size()}), DType::int64);
}

Ref Step::scalar(size_t i) const {
  const Tensor* known = node.input(i)->type.known_value();
  return reshape(known ? Ref(*known) : operands[i], {});
}

}  // namespace thaw::core::openvino
