#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "codecs/npz.h"
#include "vision/anchors.h"
#include "vision/resize.h"

namespace thaw::core {

// The lowest score shown, unless the user names another.
constexpr float kDefaultThreshold = 0.5F;

// What recognising a model as a detector found out.
struct Detector {
  enum class Form {
    other,             // its outputs are cut elsewhere
    raw_heads,         // each anchor's regression and class scores
    boxes,             // x1, y1, x2, y2 in the input's pixels; unused rows have the label -1
    normalised_boxes,  // the Object Detection API's: y1, x1, y2, x2 from 0 to 1
    table,             // see --detections table
  };

  bool gives_boxes() const { return form != Form::other && form != Form::raw_heads; }
  // The height and width of an array that is fed to `input`.
  PictureSize input_size(const Shape& fed) const;

  std::string description;  // "RetinaNet on a MobileNet"
  bool is_retinanet = false;
  std::string preprocess;  // the recipe that its structure suggests; empty if none
  size_t input = 0;        // that takes the picture
  bool is_channels_first = false;
  int64_t class_count = kUnknown;
  bool has_background_class = false;  // as its label 0, which it never gives

  Form form = Form::other;
  // Positions among the outputs. For raw heads, the regression and the class scores.
  size_t boxes = 0;
  size_t scores = 0;
  std::optional<size_t> labels;
  std::optional<size_t> count;

  // Of a RetinaNet's heads.
  int64_t levels = 0;
  int64_t anchors_per_cell = 0;
  AnchorSettings anchors;        // with which Thaw decodes them
  bool assumes_anchors = false;  // its boxes come from default anchors that nobody has confirmed
};

struct Detection {
  std::array<float, 4> box;  // x1, y1, x2, y2 in the pixels of the source picture
  float score;
  int64_t label;
  std::string name;  // empty if it has none
};

// Those of one picture of the batch that reach `threshold`, best first. The detector must give boxes.
std::vector<Detection> read_detections(const Detector& detector, const NamedArrays& outputs,
                                       const PicturePlacement& placement, float threshold, int64_t image = 0);

// Over the whole batch; 0 if the outputs hold no detections.
float best_score(const Detector& detector, const NamedArrays& outputs);

}  // namespace thaw::core
