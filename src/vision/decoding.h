#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"
#include "vision/detections.h"

// Extends a detector's graph to the outputs that the user wants of it.

namespace thaw::core {

// As the user gave them; empty where they gave nothing.
struct DetectionOptions {
  std::string form;          // "boxes" or "table"
  std::string anchors;       // a path
  std::string anchors_text;  // what that file holds
};

// Recognises a detector, and gives the entry the outputs that the options ask for. Fails if they do not
// apply.
std::optional<Detector> apply_detection_options(Entry& entry, const DetectionOptions& options);

// Gives a RetinaNet's graph one more result, without a name: the best class score of any anchor.
void append_best_score(Graph& graph);

// Decodes raw heads in a graph of its own, so that one copy of the weights gives both the heads and the
// boxes.
struct HeadDecoder {
  // Gives the heads' graph one more result, without a name, which `feeds` needs.
  static void append_map_sizes(Graph& graph, const Detector& heads);
  // Fails if the anchors do not fit the heads. `detector` then describes the new entry's outputs.
  static Entry build(Detector& detector);
  // From the results of the heads' graph, the last of which is the one that append_map_sizes added.
  static std::vector<Tensor> feeds(const Detector& heads, const std::vector<Tensor>& results);
};

}  // namespace thaw::core
