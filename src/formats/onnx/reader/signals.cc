// Fourier transforms and their windows. A last axis of 1 holds real numbers, and one of 2 complex ones.
#include <numbers>

#include "formats/onnx/reader/operation.h"
#include "ops/fft.h"

namespace thaw::core::onnx {
namespace {

// Cut, or filled up with zeros, to that length along the last axis.
Val with_length(Val x, Val length) {
  const Val none = x.builder().ints(Ints(known_rank(x)), DType::int64);
  return pad_or_crop(x, none, concat({slice_axis(none, 0, 1), stack({length - length_of(x, -1)})}, 0));
}

Val to_complex(Val x) {
  const Vals parts = unstack(with_length(x, x.builder().number(2, DType::int64)), -1, 2);
  return binary(Binary::complex, parts[0], parts[1]);
}

Val from_complex(Val x) { return stack({unary(Unary::real, x), unary(Unary::imag, x)}, -1); }

// Along the last axis of complex numbers.
Val transform(Val x, Val length, bool is_inverse, bool is_one_sided) {
  const Attrs attrs{{"rank", int64_t{1}}, {"inverse", is_inverse}};
  const Val kept = is_one_sided ? length / 2 + 1 : length;
  if (is_inverse && is_one_sided)
    return build(op::real_fft, {with_length(x, kept), stack({cast(length, DType::int32)})}, attrs);
  return with_length(build(op::fft, {with_length(x, length)}, attrs), kept);
}

// Swaps an axis that may be known only at run time with the last.
Val swap_with_last(Val x, Val axis) {
  const int last = known_rank(x) - 1;
  const Val axes = x.builder().ints(axes_between(0, last + 1), DType::int64);
  return transpose(x, select(equal(axes, last), axis, select(equal(axes, axis), last, axes)));
}

Val fourier(const Operation& n) {
  const Val given = n.opset < 20 ? n.index(n.integer("axis", 1)) : n.scalar(2, -2, DType::int64);
  const Val axis = wrap_negative(given, rank_of(n[0]));
  const Val x = swap_with_last(to_complex(n[0]), axis);
  const bool is_real_result = n.flag("inverse") && n.flag("onesided");
  const Val length = n.optional(1)    ? n.scalar(1, 0, DType::int64)
                     : is_real_result ? 2 * (length_of(x, -1) - 1)
                                      : length_of(x, -1);
  const Val y = swap_with_last(transform(x, length, n.flag("inverse"), n.flag("onesided")), axis);
  return is_real_result ? expand_dims(y, -1) : from_complex(y);
}

Val short_time_fourier(const Operation& n) {
  const Val signal = n[0].shape().rank() == 2 ? expand_dims(n[0], -1) : ensure_shape(n[0], Shape::of_rank(3));
  const Val length = n.optional(3)   ? n.scalar(3, 0, DType::int64)
                     : n.optional(2) ? length_of(n[2], 0)
                                     : length_of(signal, 1);
  const Val starts = range(n.index(0), length_of(signal, 1) - length + 1, n.scalar(1, 0, DType::int64));
  Val frames = gather(signal, expand_dims(starts, 1) + range(length), 1);
  if (n.optional(2)) frames = frames * expand_dims(n[2], 1);
  return from_complex(transform(to_complex(frames), length, false, n.flag("onesided", true)));
}

// a - b cos(t) + c cos(2t) over one period.
Val cosine_window(const Operation& n, double a, double b, double c = 0) {
  const Val size = n.scalar(0, 0, DType::float64);
  const Val angles = range(size) * (2 * std::numbers::pi) / (n.flag("periodic", true) ? size : size - 1);
  const Val window = a - b * unary(Unary::cos, angles) + c * unary(Unary::cos, 2 * angles);
  return cast(window, n.dtype("output_datatype", DType::float32));
}

Val hamming_window(const Operation& n) {
  return n.opset < 29 ? cosine_window(n, 25.0 / 46, 21.0 / 46)
                      : cosine_window(n, n.real("alpha", 0.54), n.real("beta", 0.46));
}

constexpr OpRule kRules[] = {
    {"DFT", [](Operation& n) { return fourier(n); }, OpRule::widened},
    {"STFT", [](Operation& n) { return short_time_fourier(n); }, OpRule::widened},
    {"HannWindow", [](Operation& n) { return cosine_window(n, 0.5, 0.5); }},
    {"HammingWindow", [](Operation& n) { return hamming_window(n); }},
    {"BlackmanWindow", [](Operation& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
};

}  // namespace

OpRules signal_rules() { return kRules; }

}  // namespace thaw::core::onnx
