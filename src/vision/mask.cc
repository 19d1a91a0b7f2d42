#include "vision/mask.h"

#include "base/convert.h"

namespace thaw::core {
namespace {

// As [height, width, channels] or [channels, height, width]; an empty Tensor if it is no grid.
Tensor as_grid(const Tensor& output, bool is_channels_first) {
  Shape shape = output.shape();
  if (shape.rank() > 2 && shape[0] == 1) shape = shape.slice(1);
  if (shape.rank() == 2) shape = is_channels_first ? Shape{1} + shape : shape + Shape{1};
  const bool is_grid = shape.rank() == 3 && shape[1] > 1 && shape[is_channels_first ? 2 : 0] > 1;
  return is_grid && output.size() > 0 ? output.reshaped(shape) : Tensor();
}

// A list of boxes is a grid too, but a far narrower one than any picture's.
bool has_proportions_of(const Shape& size, PictureSize input) {
  const auto slope = [](int64_t height, int64_t width) {
    return static_cast<double>(height) / static_cast<double>(width);
  };
  const double stretch = slope(size[0], size[1]) / slope(input.height, input.width);
  return stretch > 1.0 / 3 && stretch < 3;
}

Mask from_one_score(std::span<const float> scores, const Shape& size) {
  const bool are_probabilities = std::ranges::all_of(scores, [](float s) { return s >= 0 && s <= 1; });
  const float boundary = are_probabilities ? 0.5F : 0;
  Mask mask{Tensor::allocate(DType::int32, size), 2};
  std::ranges::transform(scores, mask.classes.data<int32_t>(), [&](float score) { return score > boundary; });
  return mask;
}

Mask from_scores(std::span<const float> scores, const Shape& size, bool is_channels_first) {
  const int64_t cells = size.size();
  Mask mask{Tensor::zeros(DType::int32, size), std::ssize(scores) / cells};
  const int64_t step = is_channels_first ? cells : 1;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const float* first = &scores[is_channels_first ? cell : cell * mask.class_count];
    int32_t& best = mask.classes.data<int32_t>()[cell];
    for (int32_t label = 1; label < mask.class_count; ++label) {
      if (first[label * step] > first[best * step]) best = label;
    }
  }
  return mask;
}

}  // namespace

std::optional<Mask> find_mask(const NamedArrays& outputs, PictureSize input, bool is_channels_first) {
  for (const NamedArray& output : outputs) {
    const Tensor grid = as_grid(output.tensor, is_channels_first);
    if (!grid) continue;
    const Shape size = is_channels_first ? grid.shape().slice(1) : grid.shape().slice(0, 2);
    if (!has_proportions_of(size, input)) continue;
    const bool has_one_channel = grid.size() == size.size();
    if (is_float(grid.dtype())) {
      const Tensor floats = convert(grid, DType::float32);
      const std::span<const float> scores = floats.elements<float>();
      return has_one_channel ? from_one_score(scores, size) : from_scores(scores, size, is_channels_first);
    }
    if (has_one_channel && (is_integer(grid.dtype()) || grid.dtype() == DType::boolean)) {
      return Mask{convert(grid, DType::int32).reshaped(size), kUnknown};
    }
  }
  return std::nullopt;
}

}  // namespace thaw::core
