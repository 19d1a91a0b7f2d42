#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"
#include "vision/detections.h"

// Finds detectors in graphs as they are imported, whatever format they came from.

namespace thaw::core {

// The two small networks that a RetinaNet applies, with the same weights, to every level of its pyramid.
struct RetinaNetHeads {
  Value* regression;         // [batch, anchors, 4]
  Value* scores;             // [batch, anchors, classes]
  std::vector<Value*> maps;  // of each level: [batch, height, width, channels]
  int64_t anchors_per_cell;
  int64_t class_count;
};

// Of a graph that was recognised as a RetinaNet.
RetinaNetHeads retinanet_heads(const Graph& graph);

// A RetinaNet is known by its structure, and an export of the Object Detection API by the outputs that the
// API defines.
std::optional<Detector> recognise_detector(const Entry& entry);

}  // namespace thaw::core
