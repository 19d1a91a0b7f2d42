#include "cpu/kernels/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/kernels/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::core::cpu::simd::HWY_NAMESPACE {
namespace {

template <typename Function>
HWY_INLINE void map(const float* from, float* to, int64_t count, const Function& function) {
  for (int64_t i = 0; i < count; i += kLanes) store(function(load(from + i, count - i)), to + i, count - i);
}

template <bool kRepeatsA, bool kRepeatsB, typename Function>
HWY_INLINE void zip(Operand a, Operand b, float* to, int64_t rows, int64_t columns,
                    const Function& function) {
  for (int64_t row = 0; row < rows; ++row, a.data += a.row_step, b.data += b.row_step, to += columns) {
    const Vec first_a = splat(*a.data);
    const Vec first_b = splat(*b.data);
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t width = columns - i;
      store(function(kRepeatsA ? first_a : load(a.data + i, width),
                     kRepeatsB ? first_b : load(b.data + i, width)),
            to + i, width);
    }
  }
}

HWY_INLINE Vec keeping_nan(Vec x, Vec otherwise) { return hn::IfThenElse(hn::Eq(x, x), otherwise, x); }
HWY_INLINE float sum_of(Vec x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }

// The sum of `count` vectors. The last may be short, as `term` says.
template <typename Term>
HWY_INLINE Vec sum_in_blocks(int64_t count, const Term& term) {
  constexpr int64_t kBlock = 256;
  Vec total = zero();
  Vec lost = zero();  // Kahan's compensation, so that the error does not grow with the number of blocks
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t end = HWY_MIN(first + kBlock, count);
    Vec sums[4] = {zero(), zero(), zero(), zero()};
    int64_t i = first;
    for (; i + 4 <= end; i += 4) {
      THAW_UNROLL for (int j = 0; j < 4; ++j) sums[j] += term(i + j);
    }
    for (; i < end; ++i) sums[0] += term(i);
    const Vec block = (sums[0] + sums[1]) + (sums[2] + sums[3]) - lost;
    const Vec next = total + block;
    lost = hn::IfThenElseZero(hn::IsFinite(next), (next - total) - block);
    total = next;
  }
  return total;
}

HWY_INLINE float sum_row(const float* from, int64_t columns) {
  return sum_of(sum_in_blocks((columns + kLanes - 1) / kLanes, [&](int64_t i) THAW_INLINE_LAMBDA {
    return load(from + i * kLanes, columns - i * kLanes);
  }));
}

}  // namespace

void activate(const Activation& activation, const float* from, float* to, int64_t count) {
  const auto apply = [&](const auto& function) THAW_INLINE_LAMBDA { map(from, to, count, function); };
  const Vec slope = splat(activation.a);
  switch (activation.kind) {
    case Activation::identity:
    case Activation::clamp:
      return apply(Clamp(activation));
    case Activation::leaky_relu:
      return apply([&](Vec x) THAW_INLINE_LAMBDA { return hn::IfThenElse(hn::Gt(x, zero()), x, x * slope); });
    case Activation::sigmoid:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return sigmoid(x); });
    case Activation::swish:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return x * sigmoid(x); });
    case Activation::tanh:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return tanh(x); });
    case Activation::exp:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return exp(x); });
    case Activation::erf:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return erf(x); });
    case Activation::sqrt:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return hn::Sqrt(x); });
    case Activation::rsqrt:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return splat(1) / hn::Sqrt(x); });
    case Activation::square:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return x * x; });
  }
}

void combine(Arithmetic function, Operand a, Operand b, float* to, int64_t rows, int64_t columns) {
  const auto apply = [&](const auto& compute) THAW_INLINE_LAMBDA {
    if (a.repeats) return zip<true, false>(a, b, to, rows, columns, compute);
    if (b.repeats) return zip<false, true>(a, b, to, rows, columns, compute);
    zip<false, false>(a, b, to, rows, columns, compute);
  };
  switch (function) {
    case Arithmetic::add:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return x + y; });
    case Arithmetic::sub:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return x - y; });
    case Arithmetic::mul:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return x * y; });
    case Arithmetic::div:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return x / y; });
    case Arithmetic::minimum:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return keeping_nan(y, at_most(x, y)); });
    case Arithmetic::maximum:
      return apply([](Vec x, Vec y) THAW_INLINE_LAMBDA { return keeping_nan(y, at_least(x, y)); });
  }
}

void sum_rows(const float* from, int64_t rows, int64_t columns, float divisor, float* to) {
  for (int64_t row = 0; row < rows; ++row) to[row] = sum_row(from + row * columns, columns) / divisor;
}

void sum_columns(const float* from, int64_t row_step, int64_t rows, int64_t columns, float divisor,
                 float* to) {
  for (int64_t c = 0; c < columns; c += kLanes) {
    const Vec sum = sum_in_blocks(
        rows, [&](int64_t row) THAW_INLINE_LAMBDA { return load(from + row * row_step + c, columns - c); });
    store(sum / splat(divisor), to + c, columns - c);
  }
}

void softmax_rows(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; ++row, from += columns, to += columns) {
    Vec most = splat(-__builtin_inff());
    for (int64_t i = 0; i < columns; i += kLanes) {
      const auto exists = hn::FirstN(Floats(), HWY_MIN(columns - i, kLanes));
      most = hn::IfThenElse(exists, at_least(most, load(from + i, columns - i)), most);
    }
    most = hn::MaxOfLanes(Floats(), most);
    map(from, to, columns, [&](Vec x) THAW_INLINE_LAMBDA { return exp(x - most); });
    const Vec share = splat(1 / sum_row(to, columns));
    map(to, to, columns, [&](Vec x) THAW_INLINE_LAMBDA { return x * share; });
  }
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(activate);
HWY_EXPORT(combine);
HWY_EXPORT(sum_rows);
HWY_EXPORT(sum_columns);
HWY_EXPORT(softmax_rows);

void activate(const Activation& activation, const float* from, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate)(activation, from, to, count);
}
void combine(Arithmetic function, Operand a, Operand b, float* to, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(combine)(function, a, b, to, rows, columns);
}
void sum_rows(const float* from, int64_t rows, int64_t columns, float divisor, float* to) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(from, rows, columns, divisor, to);
}
void sum_columns(const float* from, int64_t row_step, int64_t rows, int64_t columns, float divisor,
                 float* to) {
  HWY_DYNAMIC_DISPATCH(sum_columns)(from, row_step, rows, columns, divisor, to);
}
void softmax_rows(const float* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(from, rows, columns, to);
}

}  // namespace thaw::core::cpu::simd
#endif
