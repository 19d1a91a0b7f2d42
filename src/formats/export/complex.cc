// Complex numbers as pairs of real tensors. Each op that gives complex numbers becomes the joining of two
// real results, and each that reads them takes the pair, so the joining dies unless it is an output.
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "formats/export/recipes.h"
#include "ops/fft.h"
#include "ops/matmul.h"
#include "rewrite/match.h"

namespace thaw::core::exporting {
namespace {

// A transform is a product with a matrix, which grows with the square of its length.
constexpr int64_t kLongestTransform = 4096;

struct Pair {
  Val real, imag;
};

Val joined(Val real, Val imag) { return binary(Binary::complex, real, imag); }
DType part_type(DType dtype) { return dtype == DType::complex64 ? DType::float32 : DType::float64; }

bool is_pair(const Value* value) {
  return is_binary(value->producer(), Binary::complex) || value->constant();
}

bool has_only_pairs(const Node& node) {
  return std::ranges::all_of(node.inputs(),
                             [](const Value* x) { return !is_complex(x->type.dtype) || is_pair(x); });
}

Pair parts(Val z) {
  if (z.value()->constant()) return {unary(Unary::real, z), unary(Unary::imag, z)};
  const Node& join = *z.value()->producer();
  const Val real(z.builder(), join.input(0)), imag(z.builder(), join.input(1));
  if (real.shape() == imag.shape() && real.shape().is_static()) return {real, imag};
  const Val shape = broadcast_shapes(dims(real), dims(imag));
  return {with_shape(broadcast_to(real, shape), z.shape()), with_shape(broadcast_to(imag, shape), z.shape())};
}

Val squared_norm(const Pair& z) { return z.real * z.real + z.imag * z.imag; }

Replacement split_unary(const Site& s) {
  if (!is_binary(s.node.input(0)->producer(), Binary::complex)) return {};
  const Pair z = parts(s[0]);
  switch (unary_function(s.attrs)) {
    case Unary::real:
      return z.real;
    case Unary::imag:
      return z.imag;
    case Unary::abs: {
      // Scaled, as the squares may be out of range.
      const Val scale = maximum(abs(z.real), abs(z.imag));
      const Val is_plain = logical_and(greater(scale, 0), is_finite(scale));
      return select(is_plain, scale * sqrt(squared_norm({z.real / scale, z.imag / scale})), scale);
    }
    case Unary::angle:
      return binary(Binary::atan2, z.imag, z.real);
    case Unary::conj:
      return joined(z.real, -z.imag);
    case Unary::neg:
      return joined(-z.real, -z.imag);
    case Unary::square:
      return s[0] * s[0];
    case Unary::exp:
      return joined(exp(z.real) * unary(Unary::cos, z.imag), exp(z.real) * unary(Unary::sin, z.imag));
    default:
      return {};
  }
}

Replacement split_binary(const Site& s) {
  if (!is_complex(s[0].dtype()) || !has_only_pairs(s.node)) return {};
  const Pair a = parts(s[0]), b = parts(s[1]);
  switch (binary_function(s.attrs)) {
    case Binary::add:
      return joined(a.real + b.real, a.imag + b.imag);
    case Binary::sub:
      return joined(a.real - b.real, a.imag - b.imag);
    case Binary::mul:
      return joined(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real);
    default:
      return {};
  }
}

Replacement split_cast(const Site& s) {
  const DType to = s.result().dtype;
  if (!has_only_pairs(s.node) || to == DType::boolean) return {};
  if (!is_complex(s[0].dtype())) {
    if (!is_complex(to)) return {};
    const Val real = cast(s[0], part_type(to));
    return joined(real, zeros_like(real));
  }
  const Pair z = parts(s[0]);
  return is_complex(to) ? joined(cast(z.real, part_type(to)), cast(z.imag, part_type(to))) : cast(z.real, to);
}

// For ops that only move elements.
Replacement split_mover(const Site& s) {
  const auto is_wanted = [](const Value* x) { return is_complex(x->type.dtype); };
  if (std::ranges::none_of(s.node.inputs(), is_wanted) || !has_only_pairs(s.node)) return {};
  Vals reals = inputs_of(s.node, s.builder), imags = reals;
  for (size_t i = 0; i < reals.size(); ++i) {
    if (!is_complex(reals[i].dtype())) continue;
    const Pair z = parts(reals[i]);
    reals[i] = z.real;
    imags[i] = z.imag;
  }
  Vals results = s.builder.add_all(s.node.op(), reals, s.attrs);
  if (s.node.is(op::shape_of)) return results;
  const Vals others = s.builder.add_all(s.node.op(), imags, s.attrs);
  std::ranges::transform(results, others, results.begin(), joined);
  return results;
}

// The matrices [rows, columns] of the cosines and sines of a transform, with row i scaled by `weight(i)`.
Pair fourier_basis(Val beside, int64_t size, const Shape& shape, bool is_inverse,
                   FunctionRef<double(int64_t)> weight) {
  if (size > kLongestTransform) refuse("its length is {}, and the limit is {}", size, kLongestTransform);
  std::vector<double> cosines, sines;
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t column = 0; column < shape[1]; ++column) {
      const int64_t phase = row * column % size;
      const double angle = 2 * std::numbers::pi * static_cast<double>(phase) / static_cast<double>(size);
      cosines.push_back(weight(row) * std::cos(angle));
      sines.push_back(2 * phase % size == 0 ? 0 : weight(row) * std::sin(is_inverse ? angle : -angle));
    }
  }
  const auto matrix = [&](const std::vector<double>& values) {
    return beside.builder().constant(convert(Tensor::of<double>(shape, values), beside.dtype()));
  };
  return {matrix(cosines), matrix(sines)};
}

Val times(Val x, Val matrix) { return squeeze(matmul(expand_dims(x, -2), matrix), {-2}); }

Pair transform_axis(const Pair& z, int axis, int64_t size, bool is_inverse) {
  const int last = known_rank(z.real) - 1;
  const Val real = cut_axis(move_axis(z.real, axis, last), last, 0, size);
  const Val imag = cut_axis(move_axis(z.imag, axis, last), last, 0, size);
  const Pair basis = fourier_basis(real, size, {size, size}, is_inverse,
                                   [&](int64_t) { return is_inverse ? 1 / static_cast<double>(size) : 1; });
  return {move_axis(times(real, basis.real) - times(imag, basis.imag), last, axis),
          move_axis(times(real, basis.imag) + times(imag, basis.real), last, axis)};
}

Replacement expand_fft(const Site& s) {
  if (!has_only_pairs(s.node)) return {};
  Pair z = parts(s[0]);
  const int rank = known_rank(s[0]);
  for (int axis = rank - static_cast<int>(s.attrs.integer("rank")); axis < rank; ++axis) {
    z = transform_axis(z, axis, known_dim(s[0], axis), s.attrs.flag("inverse"));
  }
  return joined(z.real, z.imag);
}

Replacement expand_real_fft(const Site& s) {
  if (!has_only_pairs(s.node)) return {};
  const Ints sizes = fixed_ints(s[1], "the length");
  if (std::ranges::count(sizes, 0) > 0 || s[0].shape().size() == 0) refuse("its input is empty");
  const int rank = known_rank(s[0]);
  const int64_t size = sizes.back(), frequencies = size / 2 + 1;
  const bool is_inverse = s.attrs.flag("inverse");
  const auto transform_others = [&](Pair z) {
    const int first = rank - static_cast<int>(sizes.size());
    for (int axis = first; axis < rank - 1; ++axis)
      z = transform_axis(z, axis, sizes[axis - first], is_inverse);
    return z;
  };
  if (!is_inverse) {
    const Val x = cut_axis(s[0], rank - 1, 0, size);
    const Pair basis = fourier_basis(x, size, {size, frequencies}, false, [](int64_t) { return 1.0; });
    const Pair z = transform_others({times(x, basis.real), times(x, basis.imag)});
    return joined(z.real, z.imag);
  }
  const Pair z = transform_others(parts(s[0]));
  // Each frequency but the first and the middle one stands for its mirror image too.
  const Pair basis = fourier_basis(z.real, size, {frequencies, size}, true, [&](int64_t row) {
    return (2 * row % size == 0 ? 1 : 2) / static_cast<double>(size);
  });
  return times(cut_axis(z.real, rank - 1, 0, frequencies), basis.real) -
         times(cut_axis(z.imag, rank - 1, 0, frequencies), basis.imag);
}

}  // namespace

Rules complex_rules() {
  Rules rules{
      {"split_unary", &op::unary, expanding<split_unary>},
      {"split_binary", &op::binary, expanding<split_binary>},
      {"split_cast", &op::cast, expanding<split_cast>},
      {"expand_fft", &op::fft, expanding<expand_fft>},
      {"expand_real_fft", &op::real_fft, expanding<expand_real_fft>},
  };
  for (const OpDef* mover : {&cut_op, &op::reshape, &op::expand_dims, &op::squeeze, &op::ensure_shape,
                             &op::shape_of, &op::transpose, &op::broadcast_to, &op::tile, &op::concat,
                             &op::stack, &op::split, &op::gather, &op::pad, &op::select}) {
    rules.push_back({"split_mover", mover, expanding<split_mover>});
  }
  return rules;
}

}  // namespace thaw::core::exporting
