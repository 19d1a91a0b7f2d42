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
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(from + i)), to + i);
  if (i < count) store(function(load(from + i, count - i)), to + i, count - i);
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

void activate_rows(const Activation& activation, const float* from, float* to, std::span<const int64_t> rows,
                   int64_t columns) {
  const auto apply = [&](const auto& function) THAW_INLINE_LAMBDA {
    for (const int64_t row : rows) map(from + row, to + row, columns, function);
  };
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
      return apply([](Vec x) THAW_INLINE_LAMBDA { return times_sigmoid(x, x * splat(-kLog2E)); });
    case Activation::hard_swish:
      return apply([](Vec x) THAW_INLINE_LAMBDA {
        return x * (at_most(at_least(x + splat(3), zero()), splat(6)) * splat(1.F / 6));
      });
    case Activation::gelu:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return gelu(x); });
    case Activation::gelu_tanh:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return gelu_tanh(x); });
    case Activation::elu:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return elu(x, 1, 1); });
    case Activation::selu:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return elu(x, 1.05070099F, 1.75809934F); });
    case Activation::softplus:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return softplus(x); });
    case Activation::log:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return log(x); });
    case Activation::neg:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return hn::Neg(x); });
    case Activation::abs:
      return apply([](Vec x) THAW_INLINE_LAMBDA { return hn::Abs(x); });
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
    if (a.repeats && b.repeats) return zip<true, true>(a, b, to, rows, columns, compute);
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

void select(Operand condition, Operand if_true, Operand if_false, float* to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, to += columns) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const auto read = [&](const Operand& from) THAW_INLINE_LAMBDA {
        const float* first = from.data + row * from.row_step;
        return from.repeats ? splat(*first) : load(first + i, columns - i);
      };
      store(hn::IfThenElse(hn::Eq(read(condition), zero()), read(if_false), read(if_true)), to + i,
            columns - i);
    }
  }
}

void max_rows(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; ++row, from += columns) {
    auto all_numbers = hn::Eq(zero(), zero());
    const Vec most = row_maximum(columns, [&](int64_t i, int64_t count) THAW_INLINE_LAMBDA {
      const Vec x = load(from + i, count);
      all_numbers = hn::And(all_numbers, hn::Eq(x, x));
      return x;
    });
    to[row] = hn::AllTrue(Floats(), all_numbers) ? hn::GetLane(most) : __builtin_nanf("");
  }
}

void normalize_rows(const Normalization& how, const float* from, int64_t rows, int64_t columns, float* to) {
  const auto count = static_cast<float>(columns);
  for (int64_t row = 0; row < rows; ++row, from += columns, to += columns) {
    const Vec mean = splat(how.centers ? sum_row(from, columns) / count : 0);
    const float squares =
        sum_of(sum_in_blocks((columns + kLanes - 1) / kLanes, [&](int64_t i) THAW_INLINE_LAMBDA {
          const int64_t width = columns - i * kLanes;
          const Vec centred = load(from + i * kLanes, width) - mean;
          return first_lanes(centred * centred, width, zero());
        }));
    const Vec inverse = splat(1 / __builtin_sqrtf(squares / count + how.epsilon));
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t width = columns - i;
      const Vec standard = (load(from + i, width) - mean) * inverse;
      store(hn::MulAdd(standard, load(how.scale + i, width), load(how.offset + i, width)), to + i, width);
    }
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
    const Vec most = row_maximum(
        columns, [&](int64_t i, int64_t count) THAW_INLINE_LAMBDA { return load(from + i, count); });
    map(from, to, columns, [&](Vec x) THAW_INLINE_LAMBDA { return exp_of_negative(x - most); });
    const Vec share = splat(1 / sum_row(to, columns));
    map(to, to, columns, [&](Vec x) THAW_INLINE_LAMBDA { return x * share; });
  }
}

}  // namespace thaw::core::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::core::cpu::simd {

HWY_EXPORT(activate_rows);
HWY_EXPORT(select);
HWY_EXPORT(max_rows);
HWY_EXPORT(normalize_rows);
HWY_EXPORT(combine);
HWY_EXPORT(sum_rows);
HWY_EXPORT(sum_columns);
HWY_EXPORT(softmax_rows);

void activate(const Activation& activation, const float* from, float* to, int64_t count) {
  const int64_t only_row = 0;
  activate_rows(activation, from, to, {&only_row, 1}, count);
}
void activate_rows(const Activation& activation, const float* from, float* to, std::span<const int64_t> rows,
                   int64_t columns) {
  HWY_DYNAMIC_DISPATCH(activate_rows)(activation, from, to, rows, columns);
}
void select(Operand condition, Operand if_true, Operand if_false, float* to, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(select)(condition, if_true, if_false, to, rows, columns);
}
void max_rows(const float* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(max_rows)(from, rows, columns, to);
}
void normalize_rows(const Normalization& how, const float* from, int64_t rows, int64_t columns, float* to) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(how, from, rows, columns, to);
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
