#include "ops/scatter.h"

#include <cmath>

#include "ops/function_table.h"
#include "ops/join.h"
#include "ops/known.h"
#include "ops/shape.h"
#include "ops/strided.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

constexpr FunctionRow<Combine> kFunctions[] = {
    {Combine::replace, "replace", kNumbers | kBooleans | kStrings},
    {Combine::add, "add", kNumbers | kBooleans | kStrings},
    {Combine::sub, "sub", kNumbers},
    {Combine::mul, "mul", kNumbers},
    {Combine::div, "div", kNumbers},
    {Combine::min, "min", kReals | kBooleans},
    {Combine::max, "max", kReals | kBooleans},
    {Combine::min_or_nan, "min_or_nan", kReals},
    {Combine::max_or_nan, "max_or_nan", kReals},
};

template <typename T>
T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require(b != 0, "an integer is divided by zero");
    if (std::is_signed_v<T> && b == T(-1)) return -a;  // dividing the lowest integer would trap
  }
  return a / b;
}

template <typename T>
void combine_as(Combine function, const Tensor& updates, std::span<const int64_t> numbers, int64_t slice_size,
                Tensor& target) {
  const auto apply = [&](auto update_one) {
    const int64_t step = updates.rank() == 0 ? 0 : 1;
    const T* update = updates.data<T>();
    T* const elements = target.data<T>();
    for (const int64_t number : numbers) {
      if (number != kSkipped) {
        T* const slice = elements + number * slice_size;
        for (int64_t i = 0; i < slice_size; ++i) update_one(slice[i], update[i * step]);
      }
      update += slice_size * step;
    }
  };
  if (function == Combine::add) return apply([](T& a, const T& b) { a += b; });
  if constexpr (!std::is_same_v<T, std::string>) {
    if (function == Combine::sub) return apply([](T& a, T b) { a -= b; });
    if (function == Combine::mul) return apply([](T& a, T b) { a *= b; });
    if (function == Combine::div) return apply([](T& a, T b) { a = quotient(a, b); });
  }
  if constexpr (std::is_arithmetic_v<T>) {
    if (function == Combine::min) return apply([](T& a, T b) { a = std::min(a, b); });
    if (function == Combine::max) return apply([](T& a, T b) { a = std::max(a, b); });
    if (function == Combine::min_or_nan) return apply([](T& a, T b) { a = b < a || std::isnan(b) ? b : a; });
    if (function == Combine::max_or_nan) return apply([](T& a, T b) { a = b > a || std::isnan(b) ? b : a; });
  }
  refuse_dtype(target.dtype());
}

void replace_slices(const Tensor& updates, std::span<const int64_t> numbers, int64_t slice_size,
                    Tensor& target) {
  if (updates.rank() == 0) {
    for (const int64_t number : numbers) {
      if (number != kSkipped) StridedCopy(0, number * slice_size).loop(slice_size, 0, 1).run(updates, target);
    }
    return;
  }
  with_run_copier(updates, target, slice_size, [&](auto copy) {
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      if (numbers[i] != kSkipped) copy(i * slice_size, numbers[i] * slice_size);
    }
  });
}

void infer_scatter(Infer& in) {
  require_kind(in.dtype(0), find_function(kFunctions, in.attrs).domain, "this scatter");
  require_integers(in, 1);
  require(in.dtype(2) == in.dtype(0), "{} updates cannot go into a {} tensor", in.dtype(2), in.dtype(0));
  const Shape& updates = in.shape(2);
  const bool may_be_idle = compatible(in.shape(1).size(), 0) && compatible(updates.size(), 0);
  if (!may_be_idle) {
    const Shape expected = indexed_shape(in.shape(0), in.shape(1));
    require(updates.rank() == 0 || compatible(updates, expected),
            "the updates should have the shape {}, not {}", expected, updates);
  }
  in.result(in.dtype(0), in.shape(0));
}

void run_scatter(KernelCall& k) {
  if (k[2].size() == 0) return k.set_output(0, k.take(0));
  // The indices are checked first, so that a bad one leaves a variable as it was.
  const Shape& x = k[0].shape();
  const Ints numbers = slice_numbers(x, k[1], skipped_indices(k.attrs));
  const int64_t slice_size = size_between(x, static_cast<int>(k[1].dim(-1)), x.rank());
  const Tensor updates = k[2];
  combine_slices(find_function(kFunctions, k.attrs).function, updates, numbers, slice_size,
                 k.output_from(0, 0));
}

void infer_one_hot(Infer& in) {
  require_integers(in, 0);
  in.shape(2, 0);
  in.shape(3, 0);
  const int64_t depth = scalar_count(in, 1, "the depth");
  in.result(in.common_dtype(2, 4), with_new_axis(in.shape(0), in.attrs.integer("axis"), depth));
}

void run_one_hot(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  fill_elements(result, k[3]);
  const int axis = result.shape().normalize_axis(k.attrs.integer("axis"));
  const int64_t depth = result.dim(axis);
  const int64_t inner = size_between(result.shape(), axis + 1, result.rank());
  const Ints indices = k[0].to_ints();
  with_run_copier(k[2], result, 1, [&](auto copy) {
    for (int64_t first = 0; first < std::ssize(indices); first += inner) {
      for (int64_t i = 0; i < inner; ++i) {
        const int64_t index = indices[first + i];
        if (index >= 0 && index < depth) copy(0, first * depth + index * inner + i);
      }
    }
  });
}

// The shape of the slices of `values`, each of which has one of `labels`.
Shape labelled_slice(const Shape& values, const Shape& labels) {
  if (!values.has_rank() || !labels.has_rank()) return Shape::unranked();
  require(labels.rank() <= values.rank() && compatible(values.slice(0, labels.rank()), labels),
          "the shape {} should start with that of its indices, {}", values, labels);
  return values.slice(labels.rank());
}

void infer_partition(Infer& in) {
  require_integers(in, 1);
  const Shape part = Shape{kUnknown} + labelled_slice(in.shape(0), in.shape(1));
  for (int64_t i = checked_part_count(in.attrs); i > 0; --i) in.result(in.dtype(0), part);
}

void run_partition(KernelCall& k) {
  std::vector<Ints> members(k.output_count());
  int64_t position = 0;
  for (const int64_t label : k[1].to_ints()) {
    require(label >= 0 && label < k.output_count(), "there is no partition {} among {}", label,
            k.output_count());
    members[label].push_back(position++);
  }
  const Shape slice = k[0].shape().slice(k[1].rank());
  for (int i = 0; i < k.output_count(); ++i) {
    copy_slices(k[0], members[i], k.output(i, Shape{std::ssize(members[i])} + slice));
  }
}

// One more than the highest index.
int64_t stitched_length(const Tensor& indices) {
  int64_t length = 0;
  for (const int64_t index : indices.to_ints()) {
    require(index >= 0, "an index cannot be {}", index);
    length = std::max(length, add_dims(index, 1));
  }
  return length;
}

void infer_stitch(Infer& in) {
  require(in.count() % 2 == 0, "each tensor of values needs one of indices");
  const int count = in.count() / 2;
  Shape slice = Shape::unranked();
  int64_t length = 0;
  for (int i = 0; i < count; ++i) {
    require_integers(in, i);
    slice = merge(slice, labelled_slice(in.shape(count + i), in.shape(i)));
    const Tensor* indices = in.value(i);
    length = indices && length != kUnknown ? std::max(length, stitched_length(*indices)) : kUnknown;
  }
  in.result(in.common_dtype(count, in.count()), Shape{length} + slice);
}

void run_stitch(KernelCall& k) {
  Tensor& result = k.output();
  fill_with_zeros(result);
  const int count = k.count() / 2;
  const int64_t slice_size = size_between(result.shape(), 1, result.rank());
  for (int i = 0; i < count; ++i)
    combine_slices(Combine::replace, k[count + i], k[i].to_ints(), slice_size, result);
}

}  // namespace

const OpDef op::scatter{"Scatter", {3}, infer_scatter, run_scatter};
const OpDef op::one_hot{"OneHot", {4}, infer_one_hot, run_one_hot};
const OpDef op::partition{"Partition", {2}, infer_partition, run_partition};
const OpDef op::stitch{"Stitch", {2, Arity::kAny}, infer_stitch, run_stitch};

void combine_slices(Combine function, const Tensor& updates, std::span<const int64_t> numbers,
                    int64_t slice_size, Tensor& target) {
  if (slice_size == 0) return;
  if (function == Combine::replace) return replace_slices(updates, numbers, slice_size, target);
  // int32 is common, and widening it would copy a whole tensor to change a row.
  const DType dtype = target.dtype() == DType::int32 ? DType::int32 : compute_type(target.dtype());
  Tensor wide = convert(target, dtype);
  dispatch<float, double, int32_t, int64_t, uint64_t, Complex128, std::string>(dtype, [&]<typename T>() {
    combine_as<T>(function, convert(updates, dtype), numbers, slice_size, wide);
  });
  if (dtype != target.dtype()) convert_into(wide, target);
}

Val scatter(Combine function, Val x, Val indices, Val updates, Skip skip) {
  return build(op::scatter, {x, indices, updates},
               {{"function", function_name(kFunctions, function)}, {"skip", to_string(skip)}});
}

Val scatter_rows(Combine function, Val x, Val rows, Val updates, Skip skip) {
  return scatter(function, x, expand_dims(rows, -1), updates, skip);
}

Val one_hot(Val indices, Val depth, Val on, Val off, int64_t axis) {
  return build(op::one_hot, {indices, depth, on, off}, {{"axis", axis}});
}

Vals partition(Val x, Val partitions, int64_t count) {
  return x.builder().add_all(op::partition, {x, partitions}, {{"count", count}});
}

Val stitch(const Vals& indices, const Vals& values) {
  require(!values.empty() && indices.size() == values.size(), "each tensor of values needs one of indices");
  Vals operands = indices;
  operands.insert(operands.end(), values.begin(), values.end());
  return build(op::stitch, operands);
}

}  // namespace thaw::core
