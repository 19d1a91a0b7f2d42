#include "ops/order.h"

#include <cmath>
#include <utility>

#include "base/parallel.h"
#include "ops/function_table.h"
#include "ops/known.h"
#include "ops/widen.h"

namespace thaw::core {
namespace {

template <typename T>
struct Candidate {
  T value;
  int64_t index;

  // Whether it comes first in the result. NaN ties with everything, so this is an order only without NaN.
  bool operator<(const Candidate& other) const {
    return other.value < value || (!(value < other.value) && index < other.index);
  }
};

constexpr size_t kRun = 32;

// For kRun values, with no branch, so that the compiler uses vectors.
template <typename T>
bool are_at_most(const T* values, T limit) {
  int count = 0;
  for (size_t i = 0; i < kRun; ++i) count += values[i] <= limit;
  return count == kRun;
}

// Collects what beats the k-th best so far, and halves the collection whenever it reaches twice k, so that
// most values cost one comparison. Gives up on NaN.
template <typename T>
bool select_by_threshold(std::span<const T> row, size_t k, std::vector<Candidate<T>>& best) {
  const auto keep_best = [&] {
    std::nth_element(best.begin(), best.begin() + (k - 1), best.end());
    best.resize(k);
    return best.back().value;
  };
  const auto admit = [&](size_t i) {
    best.push_back({row[i], static_cast<int64_t>(i)});
    return !std::isnan(row[i]);
  };
  best.clear();
  for (size_t i = 0; i < k; ++i) {
    if (!admit(i)) return false;
  }
  T threshold = keep_best();
  for (size_t first = k; first < row.size(); first += kRun) {
    const size_t end = std::min(first + kRun, row.size());
    if (end - first == kRun && are_at_most(&row[first], threshold)) continue;
    for (size_t i = first; i < end; ++i) {
      if (row[i] <= threshold) continue;
      if (!admit(i)) return false;
      if (best.size() == 2 * k) threshold = keep_best();
    }
  }
  keep_best();
  std::sort(best.begin(), best.end());
  return true;
}

// The steps of TensorFlow's heap, which decide the order of an unsorted result and the fate of NaN.
template <typename T>
void select_by_heap(std::span<const T> row, size_t k, bool sorted, std::vector<Candidate<T>>& best) {
  best.clear();
  for (size_t i = 0; i < std::min(k + 1, row.size()); ++i) best.push_back({row[i], static_cast<int64_t>(i)});
  std::make_heap(best.begin(), best.end());
  if (best.size() > k) {
    std::pop_heap(best.begin(), best.end());
    best.pop_back();
  }
  for (size_t i = k + 1; i < row.size(); ++i) {
    const Candidate<T> next{row[i], static_cast<int64_t>(i)};
    if (!(next < best.front())) continue;
    std::pop_heap(best.begin(), best.end());
    best.back() = next;
    std::push_heap(best.begin(), best.end());
  }
  if (sorted) std::sort_heap(best.begin(), best.end());
}

template <typename T>
void select_rows(const Tensor& x, bool sorted, Tensor& values, Tensor& indices) {
  const int64_t length = x.dim(-1);
  const int64_t k = values.dim(-1);
  sorted |= k == length;  // as TensorFlow does
  parallel_ranges(x.size() / length, length + 32 * k, [&](int64_t first, int64_t last) {
    std::vector<Candidate<T>> best;
    best.reserve(std::min(2 * k, length));
    for (int64_t i = first; i < last; ++i) {
      const std::span<const T> row = x.elements<T>().subspan(i * length, length);
      if (!sorted || !select_by_threshold(row, k, best)) select_by_heap(row, k, sorted, best);
      std::ranges::transform(best, values.data<T>() + i * k, &Candidate<T>::value);
      std::ranges::transform(best, indices.data<int64_t>() + i * k, &Candidate<T>::index);
    }
  });
}

void infer_top_k(Infer& in) {
  require_kind(in.dtype(0), kReals, "ranking");
  const int64_t length = in.shape(0)[-1];
  const int64_t k = scalar_count(in, 1, "k");
  require(length == kUnknown || k <= length, "the shape {} has no {} values in a row", in.shape(0), k);
  const Shape shape = in.shape(0).slice(0, -1) + Shape{k};
  in.result(in.dtype(0), shape);
  in.result(position_type(in.attrs, length), shape);
}

void run_top_k(KernelCall& k) {
  Tensor& values = k.output(0);
  Tensor& indices = k.output(1);
  if (values.size() == 0) return;
  const Tensor x = widened(k[0]);
  write_as(x.dtype(), values, [&](Tensor& wide_values) {
    write_as(DType::int64, indices, [&](Tensor& wide_indices) {
      dispatch(RealTypes{}, x.dtype(),
               [&]<typename T>() { select_rows<T>(x, k.attrs.flag("sorted"), wide_values, wide_indices); });
    });
  });
}

void infer_in_top_k(Infer& in) {
  require_integers(in, 1);
  in.shape(2, 0);
  in.result(DType::boolean, merge(in.shape(0, 2).slice(0, 1), in.shape(1, 1)));
}

void run_in_top_k(KernelCall& k) {
  const int64_t classes = k[0].dim(1);
  const int64_t places = k[2].to_int();
  const float* scores = k[0].data<float>();
  bool* result = k.output().data<bool>();
  for (const int64_t target : k[1].to_ints()) {
    const std::span<const float> row(std::exchange(scores, scores + classes), classes);
    *result++ = target >= 0 && target < classes &&
                std::ranges::all_of(
                    row, [](float score) { return std::isfinite(score); }) &&
                std::ranges::count_if(row, [&](float score) { return score > row[target]; }) < places;
  }
}

void infer_search_sorted(Infer& in) {
  if (in.common_dtype(0, 2) != DType::string) require_kind(in.dtype(0), kReals, "searching");
  const Shape sorted = in.shape(0, 2);
  in.result(position_type(in.attrs, sorted[1]), merge(in.shape(1, 2), {sorted[0], kUnknown}));
}

void run_search_sorted(KernelCall& k) {
  const Tensor sorted = widened(k[0]), values = widened(k[1]);
  const int64_t length = sorted.dim(1), count = values.dim(1);
  const bool after_equals = k.attrs.flag("after_equals");
  write_widened(Types<int64_t>{}, k.output(), [&](int64_t* places) {
    const auto search = [&]<typename T>() {
      const T* row = sorted.data<T>();
      for (int64_t first = 0; first < values.size(); first += count, row += length) {
        for (const T& value : values.elements<T>().subspan(first, count)) {
          const auto comes_before = [&](const T& element) {
            return after_equals ? !(value < element) : element < value;
          };
          *places++ = std::partition_point(row, row + length, comes_before) - row;
        }
      }
    };
    if (values.dtype() == DType::string) return search.operator()<std::string>();
    dispatch(RealTypes{}, values.dtype(), search);
  });
}

}  // namespace

const OpDef op::top_k{"TopK", {2}, infer_top_k, run_top_k};
const OpDef op::in_top_k{"InTopK", {3}, infer_in_top_k, run_in_top_k};
const OpDef op::search_sorted{"SearchSorted", {2}, infer_search_sorted, run_search_sorted};

Vals top_k(Val x, Val k, bool sorted, DType dtype) {
  return x.builder().add_all(op::top_k, {x, k}, {{"sorted", sorted}, {"dtype", dtype}});
}

Val in_top_k(Val scores, Val targets, Val k) { return build(op::in_top_k, {scores, targets, k}); }

Val search_sorted(Val sorted, Val values, bool after_equals, DType dtype) {
  return build(op::search_sorted, {sorted, values}, {{"after_equals", after_equals}, {"dtype", dtype}});
}

}  // namespace thaw::core
