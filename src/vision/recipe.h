#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace thaw::core {

// As the user gave them; empty where they gave nothing.
struct RecipeOptions {
  bool sets_range() const { return !preprocess.empty() || !mean.empty() || !deviation.empty(); }

  std::string preprocess;
  std::string channels;
  std::vector<float> mean;
  std::vector<float> deviation;
};

// How samples from 0 to 255 become a model's numbers: (sample / divisor - mean) / deviation.
struct Recipe {
  std::string name;
  bool is_bgr = false;
  float divisor = 1;
  // In the model's order of channels.
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
  int channels = 3;  // or 1

  float apply(float sample, int channel) const {
    return (sample / divisor - mean[channel]) / deviation[channel];
  }
};

// The recipe for an input of that type. Fails if the options leave it to a guess.
Recipe choose_recipe(const RecipeOptions& options, DType dtype, int channels);

// "tf: RGB, (x - 127.5) / 127.5".
std::string to_string(const Recipe& recipe);

}  // namespace thaw::core
