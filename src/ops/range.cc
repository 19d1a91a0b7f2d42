#include "ops/range.h"

#include <cmath>

#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

template <typename T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "the step of a range cannot be 0");
  require(delta > 0 ? start <= limit : start >= limit, "a range cannot go from {} to {} in steps of {}",
          start, limit, delta);
  double length = 0;
  if constexpr (std::integral<T>) {
    const auto distance = static_cast<uint64_t>(delta > 0 ? limit - start : start - limit);
    const auto step = static_cast<uint64_t>(delta > 0 ? delta : -delta);
    const uint64_t steps = distance / step + (distance % step != 0);
    length = static_cast<double>(steps);
  } else {
    length = std::ceil(std::abs((limit - start) / delta));
  }
  require(length < 0x1p53, "the range from {} to {} in steps of {} is too long", start, limit, delta);
  return static_cast<int64_t>(length);
}

template <typename T>
T number(const Tensor& scalar) {
  return widened(scalar).item<T>();
}

void infer_range(Infer& in) {
  const DType dtype = in.common_dtype(0, 3);
  require_kind(dtype, kReals, "a range");
  const Tensor* bounds[] = {in.value(0), in.value(1), in.value(2)};
  int64_t length = kUnknown;
  if (bounds[0] && bounds[1] && bounds[2]) {
    dispatch(RealTypes{}, compute_type(dtype), [&]<typename T>() {
      length = range_length(number<T>(*bounds[0]), number<T>(*bounds[1]), number<T>(*bounds[2]));
    });
  }
  in.result(dtype, {length});
}

void run_range(KernelCall& k) {
  const int64_t length = k.output().size();
  write_widened(RealTypes{}, k.output(), [&]<typename T>(T* y) {
    const T start = number<T>(k[0]);
    const T delta = number<T>(k[2]);
    for (int64_t i = 0; i < length; ++i) y[i] = start + static_cast<T>(i) * delta;
  });
}

}  // namespace

const OpDef op::range{.name = "Range", .operands = {3}, .infer = infer_range, .reference = run_range};

Val range(Val start, Val limit, Val delta) { return build(op::range, {start, limit, delta}); }

Val range(Val count) {
  return range(count.builder().number(0, count.dtype()), count, count.builder().number(1, count.dtype()));
}

}  // namespace thaw::core
