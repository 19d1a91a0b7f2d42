#include "vision/classes.h"

#include <cmath>
#include <numeric>

#include "base/convert.h"

namespace thaw::core {
namespace {

constexpr double kSumTolerance = 5e-3;  // allows for float16

bool is_vector(const Tensor& tensor) {
  return std::ranges::count_if(tensor.shape(), [](int64_t dim) { return dim != 1; }) <= 1;
}

bool are_probabilities(std::span<const float> scores) {
  return std::ranges::all_of(scores, [](float score) { return score >= 0; }) &&
         std::fabs(std::accumulate(scores.begin(), scores.end(), 0.0) - 1) <= kSumTolerance;
}

std::vector<ScoredClass> best_classes(std::span<const float> scores, float threshold, size_t count) {
  std::vector<int64_t> labels;
  for (int64_t label = 0; label < std::ssize(scores); ++label) {
    if (std::isnan(scores[label]) || scores[label] >= threshold) labels.push_back(label);
  }
  // NaN comes first, so that nobody misses it.
  const auto rank = [&](int64_t label) {
    return std::pair(std::isnan(scores[label]) ? -INFINITY : -scores[label], label);
  };
  const std::span shown = std::span(labels).first(std::min(labels.size(), count));
  std::ranges::partial_sort(labels, labels.begin() + std::ssize(shown), {}, rank);
  std::vector<ScoredClass> best;
  for (const int64_t label : shown) best.push_back({label, scores[label]});
  return best;
}

}  // namespace

std::optional<Classification> classify(const NamedArrays& outputs, float threshold, size_t count) {
  if (!std::ranges::all_of(outputs, is_vector, &NamedArray::tensor)) return std::nullopt;
  std::optional<Classification> found;
  for (const auto& [name, tensor] : outputs) {
    if (!is_float(tensor.dtype()) || tensor.size() < 2) continue;
    const Tensor floats = convert(tensor, DType::float32);
    const std::span<const float> scores = floats.elements<float>();
    if (!found || (!found->are_probabilities && are_probabilities(scores))) {
      found = {name, tensor.size(), are_probabilities(scores), best_classes(scores, threshold, count)};
    }
  }
  return found;
}

}  // namespace thaw::core
