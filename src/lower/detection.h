#pragma once

#include "ir/builder.h"

// From the heads of a RetinaNet to its detections, with keras-retinanet's arithmetic and defaults. Images
// have their channels last, and a box is x1, y1, x2, y2 in pixels.

namespace thaw::core {

// The anchors of one level of the pyramid.
struct AnchorLevel {
  double size = 32;
  double stride = 8;
  std::vector<double> ratios = {0.5, 1, 2};  // of height to width
  std::vector<double> scales = {1, 1.2599210498948732, 1.5874010519681994};
};

// float32 [height * width * ratios * scales, 4], for a feature map whose sides are these int32 scalars.
Val anchor_boxes(Val height, Val width, const AnchorLevel& level);

struct BoxCoding {
  std::vector<double> mean = {0, 0, 0, 0};
  std::vector<double> deviation = {0.2, 0.2, 0.2, 0.2};
};

// Moves each edge of `anchors` [..., 4] by its delta, in units of the anchor's width or height.
Val decode_boxes(Val anchors, Val deltas, const BoxCoding& coding = {});

// Keeps `boxes` between 0 and the size of `images` less `margin`, which is 0 in keras-retinanet 0.5 and 1
// in 1.0.
Val clip_boxes(Val boxes, Val images, int64_t margin = 0);

struct DetectionFilter {
  bool suppresses = true;    // drops a box that overlaps a better one
  bool is_per_class = true;  // else each box counts only for its best class
  double overlap_threshold = 0.5;
  double score_threshold = 0.05;
  int64_t most = 300;
};

// From `boxes` [batch, n, 4] and `scores` [batch, n, classes]: boxes [batch, most, 4], scores [batch, most],
// int32 labels [batch, most], and the same rows of each of `others` [batch, n, ...]. The best come first, and
// unused rows are -1.
Vals filter_detections(Val boxes, Val scores, const DetectionFilter& filter = {}, const Vals& others = {});

}  // namespace thaw::core
