#pragma once

#include <string_view>
#include <vector>

namespace thaw::core {

// The boxes that a RetinaNet's regression is relative to. The defaults are keras-retinanet's.
struct AnchorSettings {
  // One of each for every level of the pyramid, in pixels.
  std::vector<double> sizes{32, 64, 128, 256, 512};
  std::vector<double> strides{8, 16, 32, 64, 128};
  // Each cell of a level has an anchor for every pair of these.
  std::vector<double> ratios{0.5, 1, 2};
  std::vector<double> scales{1, 1.2599210498948732, 1.5874010519681994};  // 2^0, 2^(1/3), 2^(2/3)
};

// From the section [anchor_parameters] of keras-retinanet's config.ini.
AnchorSettings parse_anchor_settings(std::string_view bytes);

}  // namespace thaw::core
