#pragma once

#include <string>
#include <vector>

#include "vision/alignment.h"
#include "vision/prepare.h"

// Explains how the array that someone's own code made of a picture differs from the recipe.

namespace thaw::core {

struct Mistake {
  std::string kind;  // layout, channels, scale, mean, recipe, resize or content
  std::string what;  // a sentence, like the fix
  std::string fix;
};

struct Explanation {
  std::vector<Mistake> mistakes;
  std::vector<std::string> notes;  // what differs without being wrong, and what the picture cannot show
};

// `picture` is uint8 RGB. Another interpolation, or a size that is rounded another way, is no mistake.
Explanation explain_preprocessing(const Tensor& picture, const PicturePreparer& preparer,
                                  const Tensor& array);

// The mistakes in the numbers alone. `is_swapped` is whether the array has the other order of channels.
std::vector<Mistake> find_value_mistakes(const Recipe& recipe, const Alignment& found, int64_t channels,
                                         bool is_swapped);

}  // namespace thaw::core
