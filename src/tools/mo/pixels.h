#pragma once

#include "api/signature.h"
#include "tools/mo/mo.h"
#include "vision/recipe.h"

// What an IR does to its pictures, and what it therefore leaves to its caller.

namespace thaw::core::mo {

// (x - mean) / scale, once the channels are reversed. The numbers are in the model's order of channels.
struct Preprocessing {
  int channel_axis = 0;
  bool reverses = false;
  std::vector<float> mean;  // one number, one for each channel, or none
  std::vector<float> scale;
};

// For each input. Fails if the options do not fit them.
std::vector<Preprocessing> find_preprocessing(const Options& options, const Signature& signature,
                                              bool is_channels_last, Notify notify);

// Puts it between a parameter and all that reads that.
void prepend(const Preprocessing& steps, Graph& graph, size_t input);

// How to feed an IR whose model was trained with a known recipe.
class Feeding {
 public:
  Feeding(std::string input, const Recipe& trained, const Preprocessing& steps);

  std::string describe(std::string_view model) const;
  // The picture options that follow, and what thaw.compat.inference_engine needs for its warning.
  Notes notes() const;

 private:
  std::string input_;
  Recipe fed_;
  std::string flags_;  // that leave nothing to do to OpenCV's pixels
};

}  // namespace thaw::core::mo
