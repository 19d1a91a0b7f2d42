#include "tools/verify/matching.h"

#include <cmath>
#include <numeric>

#include "base/convert.h"

namespace thaw::core {
namespace {

constexpr float kLeastOverlap = 0.5F;
constexpr int64_t kTableColumns = 7;

struct Row {
  float image;
  float label;
  float score;
  std::array<float, 4> box;  // two corners, with either axis first

  bool operator==(const Row&) const = default;
};

std::vector<Row> rows_of(const Detector& detector, const NamedArrays& outputs) {
  const auto floats = [&](size_t output) { return convert(outputs[output].tensor, DType::float32); };
  const Tensor boxes = floats(detector.boxes);
  std::vector<Row> rows;
  if (detector.form == Detector::Form::table) {
    for (int64_t i = 0; i < boxes.size(); i += kTableColumns) {
      const float* row = boxes.data<float>() + i;
      rows.push_back({row[0], row[1], row[2], {row[3], row[4], row[5], row[6]}});
    }
    return rows;
  }
  const Tensor scores = floats(detector.scores);
  const Tensor labels =
      detector.labels ? floats(*detector.labels) : Tensor::zeros(DType::float32, scores.shape());
  for (int64_t i = 0; i < scores.size(); ++i) {
    const float* box = boxes.data<float>() + 4 * i;
    const int64_t image = i / scores.dim(1);
    rows.push_back({static_cast<float>(image),
                    labels.data<float>()[i],
                    scores.data<float>()[i],
                    {box[0], box[1], box[2], box[3]}});
  }
  return rows;
}

// Intersection over union. Boxes are widened a little, as one that was clipped at an edge may have no area.
float overlap(const Row& a, const Row& b) {
  float shared = 1;
  float area_a = 1;
  float area_b = 1;
  for (const int axis : {0, 1}) {
    const float margin = 1e-3F * std::max({std::abs(a.box[axis + 2]), std::abs(b.box[axis + 2]), 1e-3F});
    const float length = std::min(a.box[axis + 2], b.box[axis + 2]) - std::max(a.box[axis], b.box[axis]);
    shared *= std::max(0.0F, length + margin);
    area_a *= a.box[axis + 2] - a.box[axis] + margin;
    area_b *= b.box[axis + 2] - b.box[axis] + margin;
  }
  return shared / (area_a + area_b - shared);
}

// For each expected row, one of `got`. Those that match nothing fill the gaps in their order.
Ints match(const std::vector<Row>& got, const std::vector<Row>& expected) {
  Ints order(got.size(), -1);
  std::vector<bool> is_taken(got.size());
  for (size_t i = 0; i < got.size(); ++i) {
    if ((is_taken[i] = got[i] == expected[i])) order[i] = static_cast<int64_t>(i);
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (order[i] >= 0) continue;
    float best = -INFINITY;
    for (size_t j = 0; j < got.size(); ++j) {
      if (is_taken[j] || got[j].image != expected[i].image || got[j].label != expected[i].label) continue;
      const float shared = overlap(got[j], expected[i]);
      const float fit = shared - std::abs(got[j].score - expected[i].score);
      if (!(shared >= kLeastOverlap && fit > best)) continue;
      best = fit;
      order[i] = static_cast<int64_t>(j);
    }
    if (order[i] >= 0) is_taken[order[i]] = true;
  }
  int64_t spare = 0;
  for (int64_t& row : order) {
    if (row >= 0) continue;
    while (is_taken[spare]) ++spare;
    row = spare++;
  }
  return order;
}

bool can_match(const Detector& detector, const NamedArrays& got, const NamedArrays& expected) {
  const auto is_like = [&](size_t output, const Shape& shape) {
    const Tensor& other = expected[output].tensor;
    return other && is_number(other.dtype()) && other.shape() == shape && got[output].tensor.shape() == shape;
  };
  if (detector.form == Detector::Form::table)
    return is_like(detector.boxes, got[detector.boxes].tensor.shape());
  const Shape& rows = got[detector.scores].tensor.shape();
  return rows.rank() == 2 && is_like(detector.scores, rows) && is_like(detector.boxes, rows + Shape{4}) &&
         (!detector.labels || is_like(*detector.labels, rows));
}

Tensor reordered(const Tensor& tensor, const Ints& order) {
  Tensor result = Tensor::allocate(tensor.dtype(), tensor.shape());
  const int64_t width = tensor.size() / std::ssize(order);
  for (int64_t i = 0; i < std::ssize(order); ++i)
    copy_elements(tensor, order[i] * width, result, i * width, width);
  return result;
}

}  // namespace

NamedArrays in_matching_order(const Detector& detector, const NamedArrays& got, const NamedArrays& expected) {
  if (!detector.gives_boxes() || !can_match(detector, got, expected)) return got;
  const Ints order = match(rows_of(detector, got), rows_of(detector, expected));
  if (order.empty()) return got;
  NamedArrays result = got;
  for (size_t i = 0; i < result.size(); ++i) {
    // Masks and the like have a row for each detection too.
    const Tensor& tensor = got[i].tensor;
    const bool has_rows =
        detector.form == Detector::Form::table
            ? i == detector.boxes
            : tensor.rank() >= 2 && tensor.shape().slice(0, 2) == got[detector.scores].tensor.shape();
    if (has_rows) result[i].tensor = reordered(tensor, order);
  }
  return result;
}

}  // namespace thaw::core
