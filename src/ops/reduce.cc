#include "ops/reduce.h"

#include <bitset>
#include <cmath>

#include "base/parallel.h"
#include "ops/broadcast.h"
#include "ops/function_table.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr FunctionRow<Reduction> kFunctions[] = {
    {Reduction::sum, "sum", kNumbers},           {Reduction::mean, "mean", kNumbers},
    {Reduction::prod, "prod", kNumbers},         {Reduction::min, "min", kReals | kBooleans},
    {Reduction::max, "max", kReals | kBooleans}, {Reduction::all, "all", kBooleans},
    {Reduction::any, "any", kBooleans},          {Reduction::logsumexp, "logsumexp", kFloats},
};

// Fails unless the node's function is one of `allowed`, and defined for its first operand.
void require_function(const Infer& in, std::initializer_list<Reduction> allowed) {
  const auto& [function, name, domain] = find_function(kFunctions, in.attrs);
  require(std::ranges::find(allowed, function) != allowed.end(), "the function cannot be {}", name);
  require_kind(in.dtype(0), domain, name);
}

Shape reduced_shape(const Shape& shape, const Ints& axes, bool keep_dims) {
  if (!shape.has_rank()) return shape;
  std::bitset<kMaxRank> is_reduced;
  for (const int64_t axis : axes) is_reduced.set(shape.normalize_axis(axis));
  Shape reduced;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (keep_dims || !is_reduced[axis]) reduced.push_back(is_reduced[axis] ? 1 : shape[axis]);
  }
  return reduced;
}

Shape reduced_over_unknown_axes(const Shape& shape, int64_t axis_count, bool keep_dims) {
  if (keep_dims || shape.rank() == 0) return Shape::of_rank(shape.rank());
  return axis_count == 1 ? Shape::of_rank(shape.rank() - 1) : Shape::unranked();
}

void infer_reduce(Infer& in) {
  using enum Reduction;
  require_function(in, {sum, mean, prod, min, max, all, any});
  const bool keep_dims = in.attrs.flag("keep_dims");
  const std::optional<Ints> axes = in.ints(1);
  in.result(in.dtype(0), axes ? reduced_shape(in.shape(0), *axes, keep_dims)
                              : reduced_over_unknown_axes(in.shape(0), in.shape(1).size(), keep_dims));
}

// Folds halves separately, so that rounding errors grow with the logarithm of the length.
template <typename Total, typename T, typename Combine>
Total fold_run(const T* x, int64_t count, Total identity, Combine combine) {
  constexpr int64_t kLanes = 4;
  constexpr int64_t kLongestPlainRun = 256;
  if (count > kLongestPlainRun) {
    const int64_t half = count / 2;
    return combine(fold_run(x, half, identity, combine), fold_run(x + half, count - half, identity, combine));
  }
  Total lanes[kLanes] = {identity, identity, identity, identity};
  for (; count >= kLanes; count -= kLanes, x += kLanes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kLanes; ++i) lanes[i] = combine(lanes[i], x[i]);
  }
  for (int64_t i = 0; i < count; ++i) lanes[0] = combine(lanes[0], x[i]);
  return combine(combine(lanes[0], lanes[1]), combine(lanes[2], lanes[3]));
}

// `totals` has the rank of `x`, with 1 for each reduced axis.
template <typename T, typename Total, typename Combine>
void fold(const Tensor& x, Tensor& totals, Total identity, Combine combine) {
  std::ranges::fill(totals.elements<Total>(), identity);
  if (x.size() == 0) return;
  int64_t parts = 1;  // the axes before the first reduced one share no totals
  for (int axis = 0; axis < x.rank() && x.dim(axis) == totals.dim(axis); ++axis) parts *= x.dim(axis);
  const int64_t part = x.size() / parts;
  const BroadcastWalk walk(x.shape(), {&totals.shape()});
  parallel_ranges(parts, part, [&](int64_t begin, int64_t end) {
    walk.walk(begin * part, end * part, [&](int64_t position, const auto& offsets, int64_t count) {
      const T* run = x.data<T>() + position;
      Total* total = totals.data<Total>() + offsets[0];
      if (walk.steps()[0] == 0) {
        *total = combine(*total, fold_run(run, count, identity, combine));
      } else {
        for (int64_t i = 0; i < count; ++i) total[i] = combine(total[i], run[i]);
      }
    });
  });
}

// Where the search for a minimum or a maximum starts, in the wide type `Total`.
template <typename Total>
Total opposite_end(bool finds_least, DType dtype) {
  if constexpr (std::floating_point<Total>) {
    return finds_least ? INFINITY : -INFINITY;
  } else {
    return widened(finds_least ? highest_finite(dtype) : lowest_finite(dtype)).item<Total>();
  }
}

template <typename T, typename Total>
void reduce_into(Reduction function, DType dtype, const Tensor& x, Tensor& totals) {
  if (function == Reduction::sum || function == Reduction::mean) {
    fold<T>(x, totals, Total(0), [](Total a, Total b) { return a + b; });
    if (function == Reduction::mean && totals.size() > 0 && (x.size() > 0 || !is_integer(dtype))) {
      const int64_t count = x.size() / totals.size();
      for (Total& total : totals.elements<Total>()) total /= Total(count);
    }
  } else if (function == Reduction::prod) {
    fold<T>(x, totals, Total(1), [](Total a, Total b) { return a * b; });
  } else if constexpr (!is_complex(kDTypeOf<T>)) {
    if (function == Reduction::min || function == Reduction::all) {
      fold<T>(x, totals, opposite_end<Total>(true, dtype),
              [](Total a, Total b) { return std::isnan(b) ? b : std::min(a, b); });
    } else {
      fold<T>(x, totals, opposite_end<Total>(false, dtype),
              [](Total a, Total b) { return std::isnan(b) ? b : std::max(a, b); });
    }
  }
}

void run_reduce(KernelCall& k) {
  const Tensor x = widened(k[0]);
  dispatch(NumberTypes{}, x.dtype(), [&]<typename T>() {
    using Total = std::conditional_t<std::floating_point<T>, double, T>;
    Tensor totals = Tensor::allocate(kDTypeOf<Total>, reduced_shape(x.shape(), k[1].to_ints(), true));
    reduce_into<T, Total>(reduction_function(k.attrs), k[0].dtype(), x, totals);
    convert_into(totals, k.output());
  });
}

// Calls `visit(line, start, stride)` for each line of elements along `axis`, numbered in row-major order.
void for_each_line(const Shape& shape, int64_t axis, FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const int64_t length = shape[axis];
  const int64_t stride = shape.slice(shape.normalize_axis(axis) + 1).size();
  if (shape.size() == 0) return;
  parallel_ranges(shape.size() / length, 4 * length, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      visit(line, line / stride * stride * length + line % stride, stride);
    }
  });
}

void infer_arg_reduce(Infer& in) {
  require_function(in, {Reduction::min, Reduction::max});
  const DType dtype = in.attrs.dtype("dtype");
  require_kind(dtype, kIntegers, "a position");
  const Shape& shape = in.shape(0);
  const std::optional<int64_t> axis = in.integer(1);
  require(!axis || shape[*axis] != 0, "the shape {} has no elements to choose from along axis {}", shape,
          axis.value_or(0));
  in.result(dtype, axis ? reduced_shape(shape, {*axis}, false) : reduced_over_unknown_axes(shape, 1, false));
}

void run_arg_reduce(KernelCall& k) {
  const Tensor x = widened(k[0]);
  const int64_t axis = k[1].to_int();
  const int64_t length = x.dim(axis);
  const bool finds_least = reduction_function(k.attrs) == Reduction::min;
  write_as(DType::int64, k.output(), [&](Tensor& positions) {
    dispatch(RealTypes{}, x.dtype(), [&]<typename T>() {
      for_each_line(x.shape(), axis, [&](int64_t line, int64_t start, int64_t stride) {
        const T* values = x.data<T>() + start;
        T best = finds_least ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
        int64_t position = 0;
        for (int64_t i = 0; i < length; ++i) {
          const T value = values[i * stride];
          if (finds_least ? value < best : value > best) {
            best = value;
            position = i;
          }
        }
        positions.data<int64_t>()[line] = position;
      });
    });
  });
}

void infer_cumulative(Infer& in) {
  require_function(in, {Reduction::sum, Reduction::prod, Reduction::logsumexp});
  in.result(in.dtype(0), in.shape(0));
}

// The running total has the type of the elements: a model may rely on how TensorFlow's rounds.
template <typename T, typename Combine>
void scan(const KernelCall& k, const Tensor& x, T* y, T identity, Combine combine) {
  const int64_t axis = k[1].to_int();
  const int64_t length = x.dim(axis);
  const bool exclusive = k.attrs.flag("exclusive");
  const bool reverse = k.attrs.flag("reverse");
  const T* values = x.data<T>();
  for_each_line(x.shape(), axis, [&](int64_t /*line*/, int64_t start, int64_t stride) {
    T total = identity;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = start + (reverse ? length - 1 - i : i) * stride;
      const T next = combine(total, values[at]);
      y[at] = exclusive ? total : next;
      total = next;
    }
  });
}

template <typename T>
T log_add_exp(T a, T b) {
  const T larger = std::max(a, b);
  return a == b && std::isinf(a) ? a : larger + std::log1p(std::exp(-std::abs(a - b)));
}

void run_cumulative(KernelCall& k) {
  const Tensor x = widened(k[0]);
  const Reduction function = reduction_function(k.attrs);
  write_widened(NumberTypes{}, k.output(), [&]<typename T>(T* y) {
    if (function == Reduction::sum) return scan(k, x, y, T(0), std::plus<T>());
    if (function == Reduction::prod) return scan(k, x, y, T(1), std::multiplies<T>());
    if constexpr (std::floating_point<T>) scan(k, x, y, T(-INFINITY), log_add_exp<T>);
  });
}

void infer_softmax(Infer& in) {
  require_kind(in.dtype(0), kFloats, "softmax");
  require(in.shape(0).rank() != 0, "softmax is not defined for a scalar");
  in.result(in.dtype(0), in.shape(0));
}

template <typename T>
void softmax_row(const T* x, T* y, int64_t length, bool gives_log) {
  const T largest = *std::max_element(x, x + length);
  double total = 0;
  for (int64_t i = 0; i < length; ++i) total += y[i] = std::exp(x[i] - largest);
  const auto norm = static_cast<T>(gives_log ? std::log(total) : 1 / total);
  for (int64_t i = 0; i < length; ++i) y[i] = gives_log ? x[i] - largest - norm : y[i] * norm;
}

void run_softmax(KernelCall& k) {
  const Tensor x = widened(k[0]);
  const bool gives_log = k.attrs.flag("log");
  write_widened(FloatTypes{}, k.output(), [&]<typename T>(T* y) {
    for_each_line(x.shape(), -1, [&](int64_t /*line*/, int64_t start, int64_t /*stride*/) {
      softmax_row(x.data<T>() + start, y + start, x.dim(-1), gives_log);
    });
  });
}

}  // namespace

const OpDef op::reduce{.name = "Reduce", .operands = {2}, .infer = infer_reduce, .reference = run_reduce};
const OpDef op::arg_reduce{
    .name = "ArgReduce", .operands = {2}, .infer = infer_arg_reduce, .reference = run_arg_reduce};
const OpDef op::cumulative{
    .name = "Cumulative", .operands = {2}, .infer = infer_cumulative, .reference = run_cumulative};
const OpDef op::softmax{.name = "Softmax", .operands = {1}, .infer = infer_softmax, .reference = run_softmax};

Reduction reduction_function(const Attrs& attrs) { return find_function(kFunctions, attrs).function; }

std::string to_string(Reduction function) { return function_name(kFunctions, function); }

Val reduce(Reduction function, Val x, Val axes, bool keep_dims) {
  return build(op::reduce, {x, axes}, {{"function", to_string(function)}, {"keep_dims", keep_dims}});
}

Val reduce(Reduction function, Val x, const Ints& axes, bool keep_dims) {
  return reduce(function, x, x.builder().ints(axes), keep_dims);
}

Val arg_reduce(Reduction function, Val x, Val axis, DType dtype) {
  return build(op::arg_reduce, {x, axis}, {{"function", to_string(function)}, {"dtype", dtype}});
}

Val cumulative(Reduction function, Val x, Val axis, bool exclusive, bool reverse) {
  return build(op::cumulative, {x, axis},
               {{"function", to_string(function)}, {"exclusive", exclusive}, {"reverse", reverse}});
}

Val softmax(Val x) { return build(op::softmax, {x}, {{"log", false}}); }

Val log_softmax(Val x) { return build(op::softmax, {x}, {{"log", true}}); }

}  // namespace thaw::core
