#include "ops/shape.h"

#include <bitset>
#include <utility>

#include "ops/known.h"
#include "ops/shared_dims.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

void require_fit(const Shape& shape, DType dtype) {
  require(is_index(dtype), "a shape is int32 or int64, not {}", dtype);
  if (dtype == DType::int64) return;
  for (const int64_t dim : shape)
    require(std::in_range<int32_t>(dim), "int32 cannot hold the shape {}", shape);
}

void write_dims(const Shape& shape, Tensor& to) {
  dispatch<int32_t, int64_t>(to.dtype(), [&]<typename T>() {
    std::ranges::transform(shape, to.data<T>(), [](int64_t dim) {
      return static_cast<T>(dim == kUnknown ? kUnknownElement : dim);
    });
  });
}

// The type of the vector that spells `shape`.
Type spelling_of(const Shape& shape, DType dtype) {
  require_fit(shape, dtype);
  if (!shape.has_rank()) return {dtype, {kUnknown}};
  Tensor dims = Tensor::allocate(dtype, {shape.rank()});
  write_dims(shape, dims);
  return shape.is_static() ? Type::of(dims) : Type::of_partial(dims);
}

void infer_broadcast_shapes(Infer& in) {
  in.result(spelling_of(broadcast(in.shape_from(0), in.shape_from(1)), in.common_dtype(0, 2)));
}

int64_t product_of_positive(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t dim : shape) product = multiply_dims(product, std::max<int64_t>(dim, 1));
  return product;
}

// The dimension that a -1 in `target` stands for. As in TensorFlow, if both shapes are empty by their other
// dimensions, it is what the non-zero ones leave.
int64_t leftover_dim(const Shape& x, const Shape& target) {
  if (target.size() == 0)
    return x.is_static() ? product_of_positive(x) / product_of_positive(target) : kUnknown;
  return x.size() == kUnknown ? kUnknown : x.size() / product_of_positive(target);
}

void infer_reshape(Infer& in) {
  require(in.shape(1).rank() <= 1, "the new shape should be a vector, and has the shape {}", in.shape(1));
  const Shape& x = in.shape(0);
  const KnownInts dims(in, 1);
  if (dims.size() == kUnknown) return in.result(in.dtype(0), Shape::unranked());
  Shape target;
  int open = 0, wildcards = 0, open_axis = 0;
  for (int axis = 0; axis < dims.size(); ++axis) {
    target.push_back(dims[axis].value_or(kUnknown));
    wildcards += dims[axis] == -1;
    if (target[axis] == kUnknown) ++open, open_axis = axis;
  }
  require(wildcards <= 1, "only one dimension of a new shape may be -1");
  const Shape asked = target;
  if (open == 1 && (wildcards == 1 || target.size() != 0)) target.set(open_axis, leftover_dim(x, target));
  require(compatible(x.size(), target.size()), "a tensor of the shape {} cannot take the shape {}", x, asked);
  in.result(in.dtype(0), target);
}

void infer_expand_dims(Infer& in) {
  if (const std::optional<int64_t> axis = in.integer(1)) {
    return in.result(in.dtype(0), with_new_axis(in.shape(0), *axis, 1));
  }
  in.result(in.dtype(0), in.shape(0).has_rank() ? Shape::of_rank(in.shape(0).rank() + 1) : Shape::unranked());
}

void infer_squeeze(Infer& in) {
  const Shape& x = in.shape(0);
  const Ints& axes = in.attrs.ints("axes");
  if (axes.empty() ? !x.is_static() : !x.has_rank()) return in.result(in.dtype(0), Shape::unranked());
  std::bitset<kMaxRank> dropped;
  for (const int64_t axis : axes) {
    require(compatible(x[axis], 1), "axis {} of the shape {} cannot be squeezed, as it is not 1", axis, x);
    dropped.set(x.normalize_axis(axis));
  }
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axes.empty() ? x[axis] != 1 : !dropped[axis]) kept.push_back(x[axis]);
  }
  in.result(in.dtype(0), kept);
}

void infer_ensure_shape(Infer& in) {
  const Shape& expected = in.attrs.get<Shape>("shape");
  require(compatible(in.shape(0), expected), "the model expects the shape {} here, and got {}", expected,
          in.shape(0));
  in.result(in.dtype(0), merge(in.shape(0), expected));
}

constexpr OpDef view_op(std::string_view name, int operands, void (*infer)(Infer&)) {
  return {
      .name = name,
      .operands = {operands},
      .infer = infer,
      .reference = [](KernelCall& k) { k.set_output(0, k.take(0).reshaped(k.output_type().shape)); },
      .moves = Moves::first_operand,
      .is_view = true,
  };
}

Val constant_count(Val x, int64_t count, DType dtype) {
  return x.builder().constant(spelling_of({count}, dtype).value.reshaped({}));
}

}  // namespace

const OpDef op::shape_of{
    .name = "ShapeOf",
    .operands = {1},
    .infer = [](Infer& in) { in.result(spelling_of(in.shape(0), in.attrs.dtype("dtype"))); },
    .reference = [](KernelCall& k) { write_dims(k[0].shape(), k.output()); },
};

const OpDef op::broadcast_shapes{
    .name = "BroadcastShapes",
    .operands = {2},
    .infer = infer_broadcast_shapes,
    .reference =
        [](KernelCall& k) {
          write_dims(broadcast(Shape(k[0].to_ints()), Shape(k[1].to_ints())), k.output());
        },
};

const OpDef op::reshape = view_op("Reshape", 2, infer_reshape);
const OpDef op::expand_dims = view_op("ExpandDims", 2, infer_expand_dims);
const OpDef op::squeeze = view_op("Squeeze", 1, infer_squeeze);
const OpDef op::ensure_shape = view_op("EnsureShape", 1, infer_ensure_shape);

Val shape_of(Val x, DType dtype) { return build(op::shape_of, {x}, {{"dtype", dtype}}); }
Val broadcast_shapes(Val a, Val b) { return build(op::broadcast_shapes, {a, b}); }
Val reshape(Val x, Val shape) { return build(op::reshape, {x, with_wildcard_resolved(shape, x)}); }
Val reshape(Val x, const Ints& shape) { return reshape(x, ints_beside(x, shape)); }
Val expand_dims(Val x, Val axis) { return build(op::expand_dims, {x, axis}); }
Val squeeze(Val x, const Ints& axes) { return build(op::squeeze, {x}, {{"axes", axes}}); }

Val expand_dims(Val x, int64_t axis) { return expand_dims(x, x.builder().constant(Tensor::scalar(axis))); }

Val ensure_shape(Val x, const Shape& shape) {
  if (is_object(x.dtype()) || !shape.has_rank()) return x;
  return build(op::ensure_shape, {x}, {{"shape", shape}});
}

Val dim(Val x, int64_t axis, DType dtype) {
  if (x.shape()[axis] != kUnknown) return constant_count(x, x.shape()[axis], dtype);
  return index_axis(shape_of(x, dtype), 0, axis);
}

Val rank_of(Val x, DType dtype) {
  return x.shape().has_rank() ? constant_count(x, x.shape().rank(), dtype) : dim(shape_of(x), 0, dtype);
}

Val size_of(Val x, DType dtype) {
  if (x.shape().size() != kUnknown) return constant_count(x, x.shape().size(), dtype);
  return dim(reshape(x, {-1}), 0, dtype);
}

Val ints_beside(Val x, const Ints& values) {
  const bool fit = std::ranges::all_of(values, std::in_range<int32_t, int64_t>);
  return x.builder().ints(values, fit ? DType::int32 : DType::int64);
}

}  // namespace thaw::core
