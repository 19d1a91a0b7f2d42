#pragma once

#include "ir/builder.h"

// Ops that exist only on the way out, in the forms that ONNX and OpenVINO share.

namespace thaw::core::exporting {

// (x, starts, ends) {axes, steps} -> x[start:end:step] along each of the axes. Bounds count from the end if
// negative and are clipped to the axis, but a start with a negative step is never before the first element.
extern const OpDef cut_op;

// These take and give [batch, channels, spatial...]. Their window is as in ops/window.h, and is SAME only
// where an open size decides the padding, without dilation, and with strides no longer than the window. (x,
// filter [out, in / groups, spatial...][, bias [out]]) {a Window, groups}
extern const OpDef planar_conv;
// (x, filter [in, out / groups, spatial...][, bias [out]]) {a Window that is not SAME, groups,
// output_padding}. The pads are cut off the full result, and "output_padding" is added to its end.
extern const OpDef planar_conv_transpose;
// (x) {function, size, a Window}, as Pool. Every pad is less than the size.
extern const OpDef planar_pool;
// (x, int64 [height, width]) {method, coordinates}: "nearest", rounding down, or "linear"; "asymmetric",
// "half_pixel" or "align_corners".
extern const OpDef planar_resize;
// (x of 4 dimensions) {radius, bias, alpha, beta}, as Lrn.
extern const OpDef planar_lrn;

// (float32 boxes [batch, n, 4], scores [batch, classes, n], int64 most per class, overlap threshold in [0,
// 1], score threshold) -> int64 [kept, 3]: batch, class and box, best first within a class.
extern const OpDef select_boxes;

// (int8 weights, float32 scales) {axis} -> float32: the weights times the scale of their place along the
// axis.
extern const OpDef scaled_weights;

// (shape) {distribution: "uniform" or "normal", dtype} -> numbers that differ on every run.
extern const OpDef noise;

// (strings) {keys} -> the int64 position of each among the keys, or -1.
extern const OpDef find_strings;

// (x [batch, channels, spatial...]) -> x with its channels last. Until it becomes a Transpose, which is
// before any writer sees it, it marks where the layout of convolutions ends.
extern const OpDef channels_last;

Val cut(Val x, Val starts, Val ends, const Ints& axes, const Ints& steps);

}  // namespace thaw::core::exporting
