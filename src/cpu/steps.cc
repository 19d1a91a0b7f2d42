#include "cpu/steps.h"

#include "cpu/fused_operands.h"

namespace thaw::core::cpu {
namespace {

simd::Arithmetic arithmetic_of(Binary function) {
  switch (function) {
    case Binary::add:
      return simd::Arithmetic::add;
    case Binary::sub:
      return simd::Arithmetic::sub;
    case Binary::mul:
      return simd::Arithmetic::mul;
    case Binary::div:
      return simd::Arithmetic::div;
    case Binary::minimum:
      return simd::Arithmetic::minimum;
    default:
      return simd::Arithmetic::maximum;
  }
}

void activate(const Activation& activation, simd::Operand x, float* to, int64_t rows, int64_t columns) {
  if (x.repeats) x = spread(x, to, rows, columns);
  if (is_seamless(x, columns)) return simd::activate(activation, x.data, to, rows * columns);
  for (int64_t row = 0; row < rows; ++row)
    simd::activate(activation, x.data + row * x.row_step, to + row * columns, columns);
}

}  // namespace

simd::Operand spread(const simd::Operand& x, float* to, int64_t rows, int64_t columns) {
  const int64_t distinct_rows = x.row_step == 0 ? 1 : rows;
  for (int64_t row = 0; row < distinct_rows; ++row) {
    for (int64_t i = 0; i < columns; ++i)
      to[row * columns + i] = x.data[row * x.row_step + (x.repeats ? 0 : i)];
  }
  const int64_t size = rows * columns;
  for (int64_t done = distinct_rows * columns; done < size; done *= 2)
    std::copy_n(to, std::min(done, size - done), to + done);
  return {to, columns, false};
}

void run_step(const FormulaStep& step, const simd::Operand* values, float* to, int64_t rows,
              int64_t columns) {
  const simd::Operand& x = values[step.arguments[0]];
  if (step.kind == FormulaStep::activate)
    return activate(kernel_activation(step.activation), x, to, rows, columns);
  const simd::Operand& y = values[step.arguments[1]];
  if (step.kind == FormulaStep::select)
    return simd::select(x, y, values[step.arguments[2]], to, rows, columns);
  const bool is_flat = is_seamless(x, columns) && is_seamless(y, columns);
  simd::combine(arithmetic_of(step.function), x, y, to, is_flat ? 1 : rows,
                is_flat ? rows * columns : columns);
}

}  // namespace thaw::core::cpu
