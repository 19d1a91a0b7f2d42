// The anchors of a single-shot detector.
#include <cmath>

#include "formats/openvino/reader/operation.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;
using Reals = std::vector<double>;

constexpr size_t kMostPerCell = 1 << 16;
constexpr double kSameRatio = 1e-6;

// The boxes of one cell, as corners about its centre.
class Cell {
 public:
  void add(double width, double height, double x = 0, double y = 0) {
    require(corners_.size() < 4 * kMostPerCell, "it has more than {} boxes for each cell", kMostPerCell);
    for (const double edge : {x - width / 2, y - height / 2, x + width / 2, y + height / 2}) {
      corners_.push_back(static_cast<float>(edge));
    }
  }
  void add_shaped(double size, double ratio, double x = 0, double y = 0) {
    add(size * std::sqrt(ratio), size / std::sqrt(ratio), x, y);
  }
  int64_t count() const { return std::ssize(corners_) / 4; }
  Val corners(Builder& builder) const { return builder.constant(Tensor::of({count(), 4}, corners_)); }

 private:
  std::vector<float> corners_;
};

// The input's height and width, as x, y, x, y.
Val sides(N n, size_t input) {
  return cast(gather(n.vector(input), n.indices({1, 0, 1, 0})), DType::float32);
}

Val floats(N n, const Reals& numbers) {
  return n.builder.constant(
      Tensor::of({std::ssize(numbers)}, std::vector<float>(numbers.begin(), numbers.end())));
}

// [cells, boxes, 4], in shares of the image.
Val spread(N n, Val corners, Val steps, double offset) {
  const Val width = index_axis(n.vector(0), 0, 1), cells = range(index_axis(n.vector(0), 0, 0) * width);
  const Val x = floor_mod(cells, width), y = cells / width;
  return (expand_dims((cast(stack({x, y, x, y}, 1), DType::float32) + offset) * steps, 1) + corners) /
         sides(n, 1);
}

Val with_variances(N n, Val boxes) {
  Reals variances = n.reals("variance");
  if (variances.empty()) variances = {0.1};
  require(variances.size() == 1 || variances.size() == 4, "it should have 1 or 4 variances");
  if (n.flag("clip")) boxes = clamp(boxes, 0, 1);
  return reshape(stack({boxes, broadcast_to(floats(n, variances), dims_of(boxes))}), Ints{2, -1});
}

Val clustered_priors(N n) {
  const Reals widths = n.reals("width"), heights = n.reals("height");
  require(widths.size() == heights.size(), "it has {} widths and {} heights", widths.size(), heights.size());
  Cell cell;
  for (size_t i = 0; i < widths.size(); ++i) cell.add(widths[i], heights[i]);
  const auto step = [&](const char* name) { return n.real(name, 0) != 0 ? n.real(name) : n.real("step", 0); };
  const double x = step("step_w"), y = step("step_h");
  const Val steps = x == 0 && y == 0 ? sides(n, 1) / sides(n, 0) : floats(n, {x, y, x, y});
  return with_variances(n, spread(n, cell.corners(n.builder), steps, n.real("offset", 0)));
}

// Those other than 1, each once.
Reals aspect_ratios(N n) {
  constexpr size_t kMostRatios = 256;
  Reals ratios{1};
  for (const double ratio : n.reals("aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](double other) { return std::abs(ratio - other) < kSameRatio; }))
      continue;
    require(ratios.size() < kMostRatios, "it has more than {} aspect ratios", kMostRatios);
    ratios.push_back(ratio);
    if (n.flag("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

// Boxes of a fixed size come on a finer grid within the cell.
void add_dense_boxes(N n, Cell& cell) {
  const Reals sizes = n.reals("fixed_size"), densities = n.reals("density");
  require(densities.size() >= sizes.size(), "it needs a density for each fixed size");
  Reals ratios = n.reals("fixed_ratio");
  if (ratios.empty()) {
    ratios = aspect_ratios(n);
    ratios.insert(ratios.begin(), 1);
  } else if (!sizes.empty() && ratios.size() != aspect_ratios(n).size() + 1) {
    refuse("its fixed ratios are not as many as its aspect ratios, so OpenVINO leaves some boxes undefined");
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(densities[i] >= 1 && densities[i] < kMostPerCell, "a density cannot be {}", densities[i]);
    const int density = static_cast<int>(densities[i]);
    const double shift = std::floor(sizes[i] / density), first = shift / 2 - std::floor(sizes[i] / 2);
    for (const double ratio : ratios) {
      for (int row = 0; row < density; ++row) {
        for (int column = 0; column < density; ++column) {
          cell.add_shaped(sizes[i], ratio, first + column * shift, first + row * shift);
        }
      }
    }
  }
}

// Without "scale_all_sizes", as in MXNet, only the first size comes in other shapes.
void add_sized_boxes(N n, Cell& cell, bool scales_all) {
  const Reals least = n.reals("min_size"), most = n.reals("max_size"), ratios = aspect_ratios(n);
  const bool has_largest_first = n.flag("min_max_aspect_ratios_order", true);
  if (!scales_all && !most.empty()) refuse("max_size needs scale_all_sizes");
  for (size_t i = 0; i < least.size(); ++i) {
    cell.add_shaped(least[i], 1);
    if (i < most.size() && has_largest_first) cell.add_shaped(std::sqrt(least[i] * most[i]), 1);
    if (scales_all || i + 1 == least.size()) {
      for (const double ratio : ratios) cell.add_shaped(least[scales_all ? i : 0], ratio);
    }
    if (i < most.size() && !has_largest_first) cell.add_shaped(std::sqrt(least[i] * most[i]), 1);
  }
}

Val priors(N n) {
  const bool scales_all = n.flag("scale_all_sizes", true);
  const double step = n.real("step", 0);
  const Val height = index_axis(sides(n, 1), 0, 1), cell_sides = sides(n, 1) / sides(n, 0);
  const Val unit = scales_all ? n.builder.number(1, DType::float32) : height;
  const Val steps = step == 0                   ? cell_sides
                    : step == -1 && !scales_all ? index_axis(cell_sides, 0, 1)
                                                : unit * step;
  const double offset = step == 0 ? 0.5 : n.real("offset", 0);
  Cell dense, sized;
  add_dense_boxes(n, dense);
  add_sized_boxes(n, sized, scales_all);
  if (dense.count() == 0) return with_variances(n, spread(n, sized.corners(n.builder) * unit, steps, offset));
  if (sized.count() > 0) refuse("it has both fixed and least sizes");
  const Val boxes = spread(n, dense.corners(n.builder), steps, offset);
  return with_variances(
      n, concat({maximum(slice_axis(boxes, 2, 0, 2), 0), minimum(slice_axis(boxes, 2, 2), 1)}, 2));
}

constexpr OpRule kRules[] = {
    {"PriorBox", [](N n) { return priors(n); }},
    {"PriorBoxClustered", [](N n) { return clustered_priors(n); }},
};

}  // namespace

OpRules prior_rules() { return kRules; }

}  // namespace thaw::core::openvino
