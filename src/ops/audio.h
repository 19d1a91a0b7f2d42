#pragma once

#include "ir/builder.h"

// Features of sound, in float32. Like TensorFlow, they work in float64 inside.

namespace thaw::core {

namespace op {
// (samples [time, channels]) {"size", "stride", "squared"} -> [channels, frames, frequencies]: the magnitudes
// of each frame's spectrum, under a periodic Hann window and padded to a power of two.
extern const OpDef spectrogram;
// (squared spectrogram, samples a second) {"lowest_frequency", "highest_frequency", "bands", "coefficients"}
// -> [channels, frames, coefficients]: the cosine transform of the logarithms of the mel bands.
extern const OpDef mfcc;
}  // namespace op

}  // namespace thaw::core
