#include "precision/layers.h"

#include <cmath>

#include "ops/conv.h"
#include "ops/layout.h"
#include "ops/matmul.h"

namespace thaw::core {
namespace {

constexpr float kLargestWeight = 127;
constexpr int64_t kMostDepth = 1 << 16;  // the longest sum that always fits in an int32

// The costs are in operations on vectors of 16 lanes.
constexpr int64_t kLanes = 16;
constexpr int64_t kGuessedLength = 64;
constexpr double kWinogradGain = 3;
constexpr double kRowsToHideMemory = 8;  // fewer take as long, as they wait for the weights
constexpr double kFloatResultCost = 3;
constexpr double kInt8ResultCost = 6;
constexpr double kQuantizeCost = 6;
constexpr double kNodeCost = 300;

Shape filter_shape(const Node& layer) {
  const Shape& shape = layer.input(1)->type.shape;
  return is_transposed(layer) ? Shape{shape[1], shape[0]} : shape;
}

Shape with_guesses(const Shape& partial, const Shape& filter) {
  Shape shape = partial.has_rank() ? partial : Shape::of_rank(filter.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknown)
      shape.set(axis, axis == 0 ? 1 : axis + 1 == shape.rank() ? filter[-2] : kGuessedLength);
  }
  return shape;
}

// Whether every weight of one column is a whole number of steps.
bool lies_on_grid(const Tensor& weights, int64_t column, float step) {
  constexpr float kSlack = 1e-3F;
  const std::span<const float> all = weights.elements<float>();
  for (size_t i = column; i < all.size(); i += weights.dim(-1)) {
    const float steps = all[i] / step;
    if (!(std::fabs(steps - std::nearbyint(steps)) <= kSlack)) return false;
  }
  return true;
}

// Weights that were trained under FakeQuant lie on a grid, whose step is then the scale.
std::vector<float> choose_scales(const Tensor& weights) {
  const int64_t channels = weights.dim(-1);
  std::vector<float> largest(channels);
  std::vector<float> least(channels, INFINITY);
  for (const float *weight = weights.data<float>(), *end = weight + weights.size(); weight != end;) {
    for (int64_t c = 0; c < channels; ++c, ++weight) {
      largest[c] = std::max(largest[c], std::fabs(*weight));
      if (*weight != 0) least[c] = std::min(least[c], std::fabs(*weight));
    }
  }
  const float least_of_all = std::ranges::min(least);
  std::vector<float> scales(channels, 1);
  for (int64_t c = 0; c < channels; ++c) {
    if (!std::isnormal(largest[c] / kLargestWeight)) continue;
    scales[c] = largest[c] / kLargestWeight;
    for (const float step : {least_of_all, least[c]}) {
      if (step > largest[c] / kLargestWeight && lies_on_grid(weights, c, step)) scales[c] = step;
    }
  }
  return scales;
}

// Neighbouring pixels are alike, so the error that counts most is that of the sum of a window's taps. The
// taps that were nearest to being rounded the other way are, until that sum is right.
void balance_taps(const float* wide, float step, int64_t taps, int64_t pitch, int8_t* narrow) {
  const auto error = [&](int64_t tap) {
    return static_cast<float>(narrow[tap * pitch]) - wide[tap * pitch] / step;
  };
  float total = 0;
  for (int64_t tap = 0; tap < taps; ++tap) total += error(tap);
  const float excess = total > 0 ? 1 : -1;
  for (; total * excess > 0.5F; total -= excess) {
    int64_t worst = 0;
    for (int64_t tap = 1; tap < taps; ++tap) {
      if (error(tap) * excess > error(worst) * excess) worst = tap;
    }
    narrow[worst * pitch] = static_cast<int8_t>(static_cast<float>(narrow[worst * pitch]) - excess);
  }
}

}  // namespace

bool is_transposed(const Node& layer) { return layer.is(op::matmul) && layer.attrs().flag("transpose_b"); }

bool is_layer(const Node& node) {
  if (!node.is(op::conv) && !node.is(op::matmul)) return false;
  const Tensor* weights = node.input(1)->constant();
  if (!weights || weights->dtype() != DType::float32 || weights->size() <= kMostTrackedElements) return false;
  if (node.is(op::matmul) && (weights->rank() != 2 || node.attrs().flag("transpose_a"))) return false;
  return weights->size() / filter_shape(node)[-1] <= kMostDepth &&
         std::ranges::all_of(weights->elements<float>(), [](float weight) { return std::isfinite(weight); });
}

bool is_faster_in_int8(const Node& layer, const Shape& partial_input, bool comes_in_8_bits) {
  const Shape filter = filter_shape(layer);
  const Shape input = with_guesses(partial_input, filter);
  const int64_t groups = std::max<int64_t>(input[-1] / filter[-2], 1);
  // Alone it gains nothing, but it keeps its neighbours' tensors small.
  if (groups > 1 && filter[-2] == 1 && filter[-1] == groups) return comes_in_8_bits;

  const Window window = layer.is(op::conv) ? Window::of(layer.attrs()) : Window::dense(0);
  auto rows = static_cast<double>(input.slice(0, -1).size());
  for (const int64_t stride : window.strides) rows /= static_cast<double>(stride);
  const int64_t depth = filter.size() / filter[-1];
  const int64_t run = filter[-2] * (groups == 1 && window.rank() > 0 ? filter[-3] : 1);
  const int64_t steps = depth / run * ceil_div(run, 4);
  const auto vectors = static_cast<double>(groups * ceil_div(filter[-1] / groups, kLanes));
  const bool has_winograd = window.rank() == 2 && filter[0] == 3 && filter[1] == 3 && groups == 1 &&
                            window.strides == Ints{1, 1} && filter[-2] >= kLanes;
  const double passes = std::max(rows, kRowsToHideMemory);

  const double in_float =
      vectors *
      (passes * static_cast<double>(depth) / (has_winograd ? kWinogradGain : 1) + rows * kFloatResultCost);
  const double quantizing = kNodeCost + kQuantizeCost * static_cast<double>(input.size()) / kLanes;
  const double in_int8 = vectors * (passes * static_cast<double>(steps) + rows * kInt8ResultCost);
  // Leaving 8 bits costs about as much as entering them.
  return comes_in_8_bits ? in_int8 < in_float + quantizing : in_int8 + quantizing < in_float;
}

Int8Weights::Int8Weights(const Node& layer) : original(*layer.input(1)->constant()) {
  if (is_transposed(layer))
    original = evaluate(op::transpose, {}, {original, Tensor::of_ints(Ints{1, 0})})[0];
  const std::vector<float> steps = choose_scales(original);
  scales = Tensor::of({std::ssize(steps)}, steps);
  weights = Tensor::allocate(DType::int8, original.shape());
  int8_t* to = weights.data<int8_t>();
  for (const float *weight = original.data<float>(), *end = weight + original.size(); weight != end;) {
    for (const float step : steps) *to++ = static_cast<int8_t>(std::lrint(*weight++ / step));
  }
  const int64_t pitch = weights.dim(-2) * weights.dim(-1);
  const int64_t taps = weights.size() / pitch;
  for (int64_t i = 0; i < pitch && taps > 1; ++i)
    balance_taps(original.data<float>() + i, steps[i % steps.size()], taps, pitch,
                 weights.data<int8_t>() + i);
}

Tensor Int8Weights::bias_correction(const Statistics& input) const {
  const float* wide = original.data<float>();
  const int8_t* narrow = weights.data<int8_t>();
  const float* steps = scales.data<float>();
  const std::vector<Statistics::Channel>& channels = input.channels();
  std::vector<double> sums(scales.size());
  for_each_weight(weights.shape(), std::ssize(channels), [&](int64_t i, int64_t from, int64_t to) {
    sums[to] += (wide[i] - static_cast<float>(narrow[i]) * steps[to]) * channels[from].sum;
  });
  for (double& sum : sums) sum /= static_cast<double>(input.count_per_channel());
  return Tensor::of(scales.shape(), std::vector<float>(sums.begin(), sums.end()));
}

}  // namespace thaw::core
