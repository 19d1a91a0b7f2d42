#include "ops/segment.h"

#include <cmath>
#include <utility>

#include "ops/function_table.h"
#include "ops/known.h"
#include "ops/scatter.h"
#include "ops/strided.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

struct SegmentRow : FunctionRow<SegmentFunction> {
  Combine combine;
};

constexpr SegmentRow kFunctions[] = {
    {{SegmentFunction::sum, "sum", kNumbers}, Combine::add},
    {{SegmentFunction::mean, "mean", kNumbers}, Combine::add},
    {{SegmentFunction::sum_over_root, "sum_over_root", kFloats}, Combine::add},
    {{SegmentFunction::prod, "prod", kNumbers}, Combine::mul},
    {{SegmentFunction::min, "min", kReals}, Combine::min_or_nan},
    {{SegmentFunction::max, "max", kReals}, Combine::max_or_nan},
};

void infer_segment_reduce(Infer& in) {
  require_kind(in.dtype(0), find_function(kFunctions, in.attrs).domain, "this reduction of segments");
  require_integers(in, 1);
  require(compatible(in.shape(0)[0], in.shape(1, 1)[0]),
          "a tensor of the shape {} cannot have {} segment ids", in.shape(0), in.shape(1)[0]);
  const int64_t count = in.count() == 3 ? scalar_count(in, 2, "the number of segments") : kUnknown;
  in.result(in.dtype(0), Shape{count} + in.shape(0).slice(1));
}

// The rows of each of `count` segments.
Ints segment_lengths(const Ints& ids, int64_t count) {
  require(std::ranges::is_sorted(ids), "the segment ids are not sorted");
  Ints lengths(count);
  for (const int64_t id : ids) {
    require(id >= 0 && id < count, "segment id {} is out of range for {} segments", id, count);
    ++lengths[id];
  }
  return lengths;
}

template <typename T>
void divide_rows(std::span<T> sums, const Ints& lengths, bool by_root) {
  const size_t row_size = sums.size() / lengths.size();
  for (size_t row = 0; row < lengths.size(); ++row) {
    const auto length = static_cast<double>(std::max<int64_t>(lengths[row], 1));
    const auto divisor = static_cast<T>(by_root ? std::sqrt(length) : length);
    for (T& sum : sums.subspan(row * row_size, row_size)) sum /= divisor;
  }
}

void run_segment_reduce(KernelCall& k) {
  const SegmentRow& row = find_function(kFunctions, k.attrs);
  Ints ids = k[1].to_ints();
  const int64_t needed = ids.empty() || ids.back() < 0 ? 0 : add_dims(ids.back(), 1);
  const int64_t count = k.count() == 3 ? k[2].to_int() : needed;
  require(ids.empty() || count > 0, "segment id {} is out of range", ids.empty() ? 0 : ids.back());
  Tensor& result = k.output(0, Shape{count} + k[0].shape().slice(1));
  if (result.size() == 0) return;
  const Ints lengths = segment_lengths(ids, count);
  const int64_t row_size = result.size() / count;
  const Tensor x = widened(k[0]);
  write_as(x.dtype(), result, [&](Tensor& wide) {
    fill_elements(wide, Tensor::of_number(row.function == SegmentFunction::prod ? 1 : 0, wide.dtype()));
    // Each segment starts as its first row.
    for (int64_t first = 0; first < std::ssize(ids);) {
      const int64_t id = std::exchange(ids[first], kSkipped);
      copy_elements(x, first * row_size, wide, id * row_size, row_size);
      first += lengths[id];
    }
    combine_slices(row.combine, x, ids, row_size, wide);
    const bool by_root = row.function == SegmentFunction::sum_over_root;
    if (!by_root && row.function != SegmentFunction::mean) return;
    dispatch(NumberTypes{}, wide.dtype(),
             [&]<typename T>() { divide_rows(wide.elements<T>(), lengths, by_root); });
  });
}

void infer_bincount(Infer& in) {
  require_integers(in, 0);
  require_kind(in.dtype(2), kNumbers, "counting");
  const Shape& values = in.shape(0);
  require(values.rank() <= 2, "the values should be a vector or a matrix, and have the shape {}", values);
  require(compatible(in.shape(2).size(), 0) || compatible(in.shape(2), values),
          "the weights have the shape {}, and the values {}", in.shape(2), values);
  const Shape rows = values.rank() == 0 ? Shape{} : values.slice(0, -1);
  in.result(in.dtype(2), rows + Shape{scalar_count(in, 1, "the number of bins")});
}

void run_bincount(KernelCall& k) {
  Tensor& counts = k.output();
  fill_with_zeros(counts);
  const int64_t size = counts.dim(-1);
  const int64_t row_length = k[0].rank() == 0 ? 1 : k[0].dim(-1);
  Ints bins = k[0].to_ints();
  for (int64_t row = 0; row * row_length < std::ssize(bins); ++row) {
    for (int64_t& bin : std::span(bins).subspan(row * row_length, row_length)) {
      require(bin >= 0, "a value to count cannot be {}", bin);
      bin = bin < size ? row * size + bin : kSkipped;
    }
  }
  const bool binary = k.attrs.flag("binary");
  const Tensor weights = binary || k[2].size() == 0 ? Tensor::of_number(1, counts.dtype()) : k[2];
  combine_slices(binary ? Combine::replace : Combine::add, weights, bins, 1, counts);
}

void infer_histogram(Infer& in) {
  require_kind(in.common_dtype(0, 2), kReals, "a histogram");
  require_kind(in.attrs.dtype("dtype"), kIntegers, "counting");
  require(compatible(in.shape(1), {2}), "the range should be two numbers, and has the shape {}", in.shape(1));
  const int64_t bins = scalar_count(in, 2, "the number of bins");
  require(bins != 0, "a histogram needs at least one bin");
  in.result(in.attrs.dtype("dtype"), {bins});
}

void run_histogram(KernelCall& k) {
  const Tensor range = convert(k[1], DType::float64);
  const double low = range.data<double>()[0], high = range.data<double>()[1];
  require(low < high, "the range of a histogram cannot go from {} to {}", low, high);
  const auto bins = static_cast<double>(k[2].to_int());
  const double step = high / bins - low / bins;
  const Tensor x = convert(k[0], DType::float64);
  write_widened(Types<int64_t>{}, k.output(), [&](int64_t* counts) {
    std::fill_n(counts, k.output().size(), 0);
    for (const double value : x.elements<double>()) {
      require(!std::isnan(value), "a histogram cannot count NaN");
      const double bin = (std::max(value, low) - low) / step;
      ++counts[static_cast<int64_t>(bin >= 0 ? std::min(bin, bins - 1) : 0)];
    }
  });
}

}  // namespace

const OpDef op::segment_reduce{"SegmentReduce", {2, 3}, infer_segment_reduce, run_segment_reduce};
const OpDef op::bincount{"Bincount", {3}, infer_bincount, run_bincount};
const OpDef op::histogram{"Histogram", {3}, infer_histogram, run_histogram};

Val segment_reduce(SegmentFunction function, Val x, Val ids, Val count) {
  return build(op::segment_reduce, count ? Vals{x, ids, count} : Vals{x, ids},
               {{"function", function_name(kFunctions, function)}});
}

Val bincount(Val values, Val size, Val weights, bool binary) {
  return build(op::bincount, {values, size, weights}, {{"binary", binary}});
}

Val histogram(Val x, Val range, Val bins, DType dtype) {
  return build(op::histogram, {x, range, bins}, {{"dtype", dtype}});
}

}  // namespace thaw::core
