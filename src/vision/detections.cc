#include "vision/detections.h"

#include <cmath>
#include <tuple>

#include "base/convert.h"

namespace thaw::core {
namespace {

// A detection as the model gives it: in the input's pixels, or from 0 to 1.
struct Row {
  int64_t image;
  Detection detection;
};

// Models give whole numbers as floats, which may be anything.
int64_t whole(float number) { return number >= 0 && number < 0x1p31F ? std::lround(number) : -1; }

std::vector<Row> table_rows(const Tensor& table) {
  constexpr int64_t kColumns = 7;
  std::vector<Row> rows;
  for (int64_t start = 0; start < table.size(); start += kColumns) {
    const float* row = table.data<float>() + start;
    if (row[0] < 0) break;
    rows.push_back({whole(row[0]), {{row[3], row[4], row[5], row[6]}, row[2], whole(row[1])}});
  }
  return rows;
}

std::vector<Row> listed_rows(const Detector& detector, const NamedArrays& outputs) {
  const auto floats = [&](size_t output) { return convert(outputs.at(output).tensor, DType::float32); };
  const Tensor boxes = floats(detector.boxes);
  const Tensor scores = floats(detector.scores);
  const Tensor labels =
      detector.labels ? floats(*detector.labels) : Tensor::zeros(DType::float32, scores.shape());
  const Tensor counts = detector.count ? floats(*detector.count) : Tensor();
  require(scores.rank() == 2 && boxes.shape() == scores.shape() + Shape{4} &&
              labels.shape() == scores.shape() && (!counts || counts.size() == scores.dim(0)),
          "the boxes {}, the scores {} and the labels {} are not one list of detections for each picture",
          boxes.shape(), scores.shape(), labels.shape());
  const int x = detector.form == Detector::Form::normalised_boxes ? 1 : 0;
  std::vector<Row> rows;
  for (int64_t image = 0; image < scores.dim(0); ++image) {
    const int64_t used = counts ? std::min(whole(counts.data<float>()[image]), scores.dim(1)) : scores.dim(1);
    for (int64_t i = image * scores.dim(1); i < image * scores.dim(1) + used; ++i) {
      const float* box = boxes.data<float>() + 4 * i;
      const Detection detection{{box[x], box[1 - x], box[2 + x], box[3 - x]},
                                scores.data<float>()[i],
                                whole(labels.data<float>()[i])};
      if (detection.label >= 0 && detection.score > 0) rows.push_back({image, detection});
    }
  }
  return rows;
}

std::vector<Row> rows_of(const Detector& detector, const NamedArrays& outputs) {
  if (detector.form != Detector::Form::table) return listed_rows(detector, outputs);
  return table_rows(outputs.at(detector.boxes).tensor);
}

}  // namespace

PictureSize Detector::input_size(const Shape& fed) const {
  return is_channels_first ? PictureSize{fed[-2], fed[-1]} : PictureSize{fed[-3], fed[-2]};
}

std::vector<Detection> read_detections(const Detector& detector, const NamedArrays& outputs,
                                       const PicturePlacement& placement, float threshold, int64_t image) {
  std::vector<Detection> detections;
  for (Row& row : rows_of(detector, outputs)) {
    if (row.image != image || row.detection.score < threshold) continue;
    for (size_t i = 0; i < row.detection.box.size(); ++i) {
      const AxisPlacement& axis = i % 2 == 0 ? placement.columns : placement.rows;
      const double unit = detector.form == Detector::Form::boxes ? 1 : static_cast<double>(axis.size);
      row.detection.box[i] = static_cast<float>(axis.to_picture(row.detection.box[i] * unit));
    }
    detections.push_back(std::move(row.detection));
  }
  std::ranges::sort(detections, {},
                    [](const Detection& one) { return std::tuple(-one.score, one.label, one.box); });
  return detections;
}

float best_score(const Detector& detector, const NamedArrays& outputs) {
  float best = 0;
  for (const Row& row : rows_of(detector, outputs)) best = std::max(best, row.detection.score);
  return best;
}

}  // namespace thaw::core
