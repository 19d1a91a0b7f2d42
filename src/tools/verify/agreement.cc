#include "tools/verify/agreement.h"

#include <cmath>
#include <cstring>

#include "base/convert.h"
#include "base/text.h"
#include "tools/summary.h"

namespace thaw::core {
namespace {

double tolerance_of(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16 ? 1e-2 : 2e-4; }

std::string describe_element(const Tensor& got, const Tensor& expected, int64_t offset) {
  const PerAxis strides = row_major_strides(got.shape());
  Ints index(got.rank());
  for (int axis = 0; axis < got.rank(); ++axis) index[axis] = offset / strides[axis] % got.dim(axis);
  return fmt::format("{} is {}, not {}", index.empty() ? "it" : fmt::format("element [{}]", join(index)),
                     show_element(got.subrange(offset, {})), show_element(expected.subrange(offset, {})));
}

struct Errors {
  double largest = 0;
  int64_t largest_at = 0;
  double magnitude = 0;
  int64_t misplaced_at = -1;  // the first NaN or infinity that only one of them has
};

template <typename T>
Errors measure(std::span<const T> got, std::span<const T> expected) {
  const auto is_finite = [](T x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); };
  const auto is_same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  Errors errors;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const T a = got[i];
    const T b = expected[i];
    if (is_finite(a) && is_finite(b)) {
      errors.magnitude = std::max<double>(errors.magnitude, std::abs(b));
      if (std::abs(a - b) <= errors.largest) continue;
      errors.largest = std::abs(a - b);
      errors.largest_at = i;
    } else if (errors.misplaced_at < 0 &&
               !(is_same(std::real(a), std::real(b)) && is_same(std::imag(a), std::imag(b)))) {
      errors.misplaced_at = i;
    }
  }
  return errors;
}

template <typename T>
Errors measure_as(const Tensor& got, const Tensor& expected) {
  const Tensor a = convert(got, kDTypeOf<T>);
  const Tensor b = convert(expected, kDTypeOf<T>);
  return measure(a.elements<T>(), b.elements<T>());
}

Agreement compare_floats(const Tensor& got, const Tensor& expected, double least_allowed) {
  const Errors errors = is_complex(got.dtype())         ? measure_as<Complex128>(got, expected)
                        : got.dtype() == DType::float64 ? measure_as<double>(got, expected)
                                                        : measure_as<float>(got, expected);
  Agreement result{.error = errors.largest,
                   .allowed = std::max(least_allowed, tolerance_of(got.dtype()) * errors.magnitude)};
  result.holds = errors.misplaced_at < 0 && result.error <= result.allowed;
  if (errors.misplaced_at >= 0) {
    result.description =
        "NaN or infinity in other places: " + describe_element(got, expected, errors.misplaced_at);
  } else if (result.error == 0) {
    result.description = "equal";
  } else {
    result.description = fmt::format("off by {:.3g}, where {:.3g} is allowed", result.error, result.allowed);
    if (!result.holds) result.description += ": " + describe_element(got, expected, errors.largest_at);
  }
  return result;
}

Agreement compare_exactly(const Tensor& got, const Tensor& expected) {
  const size_t width = element_size(got.dtype());
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < got.size(); ++i) {
    const bool is_equal =
        got.dtype() == DType::string
            ? got.data<std::string>()[i] == expected.data<std::string>()[i]
            : std::memcmp(got.bytes() + i * width, expected.bytes() + i * width, width) == 0;
    if (!is_equal && count++ == 0) first = i;
  }
  if (count == 0) return {.description = "equal"};
  return {.holds = false,
          .description = fmt::format("unequal in {} of {} elements: {}", count, got.size(),
                                     describe_element(got, expected, first))};
}

}  // namespace

Agreement compare(const Tensor& got, const Tensor& expected, double least_allowed) {
  const bool is_same_type = got.dtype() == expected.dtype() ||
                            (got.dtype() == DType::bfloat16 && expected.dtype() == DType::float32);
  if (!is_same_type || got.shape() != expected.shape()) {
    return {.holds = false, .description = fmt::format("{}, not {}", got, expected)};
  }
  return is_float(got.dtype()) || is_complex(got.dtype()) ? compare_floats(got, expected, least_allowed)
                                                          : compare_exactly(got, expected);
}

}  // namespace thaw::core
