#pragma once

#include "ir/builder.h"

// Ops on a scalar string that holds a file's bytes.

namespace thaw::core {

namespace op {
// (JPEG, PNG or BMP[, crop window]) {"channels", "dtype", "ratio", "accurate_dct", "fancy_upscaling",
// "recover_truncated"} -> [height, width, channels] of uint8, uint16, or float32 from 0 to 1.
extern const OpDef decode_picture;
// (JPEG) -> int64 height, width and channels, as a vector.
extern const OpDef jpeg_shape;
// (WAV) {"samples", "channels"} -> float32 [samples, channels], int32 samples a second. Either attribute may
// be -1, for the file's own. Missing samples are silence, and missing channels repeat the last.
extern const OpDef decode_wav;
}  // namespace op

}  // namespace thaw::core
