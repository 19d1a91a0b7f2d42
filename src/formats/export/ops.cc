#include "formats/export/ops.h"

#include "ops/known.h"
#include "ops/slice.h"
#include "ops/window.h"

namespace thaw::core::exporting {
namespace {

int64_t cut_length(int64_t dim, int64_t start, int64_t end, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto clip = [&](int64_t at) { return std::clamp(at < 0 ? at + dim : at, lowest, dim + lowest); };
  const int64_t distance = step > 0 ? clip(end) - clip(start) : clip(start) - clip(end);
  return distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1;
}

void infer_cut(Infer& in) {
  Shape shape = in.shape(0);
  const KnownInts starts(in, 1), ends(in, 2);
  const Ints& axes = in.attrs.ints("axes");
  for (int64_t i = 0; shape.has_rank() && i < std::ssize(axes); ++i) {
    const int64_t dim = shape[axes[i]];
    const bool is_known = dim != kUnknown && starts[i] && ends[i];
    shape.set(axes[i],
              is_known ? cut_length(dim, *starts[i], *ends[i], in.attrs.ints("steps")[i]) : kUnknown);
  }
  in.result(in.dtype(0), shape);
}

void run_cut(KernelCall& k) {
  const int rank = k[0].rank();
  Ints starts(rank), ends(rank, kToEnd), steps(rank, 1);
  const Ints& axes = k.attrs.ints("axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = k[0].shape().normalize_axis(axes[i]);
    starts[axis] = k[1].to_ints()[i];
    ends[axis] = k[2].to_ints()[i];
    steps[axis] = k.attrs.ints("steps")[i];
  }
  k.set_output(0,
               evaluate(op::strided_slice, {},
                        {k[0], Tensor::of_ints(starts), Tensor::of_ints(ends), Tensor::of_ints(steps)})[0]);
}

void infer_window(Infer& in, int64_t channels, std::span<const int64_t> size) {
  const Window window = Window::of(in.attrs);
  const Shape x = in.shape(0, window.rank() + 2);
  Shape shape{x[0], channels};
  for (int i = 0; i < window.rank(); ++i) shape.push_back(window.resolve(i, x[i + 2], size[i]).output);
  in.result(in.dtype(0), shape);
}

Shape filter_shape(const Infer& in) { return in.shape(1, Window::of(in.attrs).rank() + 2); }

void infer_conv(Infer& in) {
  const Shape filter = filter_shape(in);
  infer_window(in, filter[0], filter.dims().subspan(2));
}

void infer_conv_transpose(Infer& in) {
  const Window window = Window::of(in.attrs);
  const Shape x = in.shape(0, window.rank() + 2), filter = filter_shape(in);
  Shape shape{x[0], multiply_dims(filter[1], in.attrs.integer("groups"))};
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t full = (x[i + 2] - 1) * window.strides[i] + (filter[i + 2] - 1) * window.dilations[i] + 1;
    const int64_t margins = in.attrs.ints("output_padding")[i] - window.pads_before[i] - window.pads_after[i];
    shape.push_back(x[i + 2] == kUnknown || filter[i + 2] == kUnknown ? kUnknown : full + margins);
  }
  in.result(in.dtype(0), shape);
}

void infer_pool(Infer& in) { infer_window(in, in.shape(0)[1], in.attrs.ints("size")); }

void infer_resize(Infer& in) {
  in.result(in.dtype(0), in.shape(0, 4).slice(0, 2) + merge(in.shape_from(1), Shape::of_rank(2)));
}

void infer_lrn(Infer& in) { in.result(in.dtype(0), in.shape(0, 4)); }
void infer_select_boxes(Infer& in) { in.result(DType::int64, {kUnknown, 3}); }
void infer_scaled_weights(Infer& in) { in.result(DType::float32, in.shape(0)); }
void infer_noise(Infer& in) { in.result(in.attrs.dtype("dtype"), in.shape_from(0)); }
void infer_find_strings(Infer& in) { in.result(DType::int64, in.shape(0)); }

void infer_channels_last(Infer& in) {
  const Shape& x = in.shape(0);
  in.result(in.dtype(0), x.has_rank() ? x.slice(0, 1) + x.slice(2) + x.slice(1, 2) : x);
}

}  // namespace

const OpDef cut_op{
    .name = "Cut", .operands = {3}, .infer = infer_cut, .reference = run_cut, .moves = Moves::first_operand};
const OpDef planar_conv{.name = "Conv", .operands = {2, 3}, .infer = infer_conv};
const OpDef planar_conv_transpose{.name = "ConvTranspose", .operands = {2, 3}, .infer = infer_conv_transpose};
const OpDef planar_pool{.name = "Pool", .operands = {1}, .infer = infer_pool};
const OpDef planar_resize{.name = "Resize", .operands = {2}, .infer = infer_resize};
const OpDef planar_lrn{.name = "Lrn", .operands = {1}, .infer = infer_lrn};
const OpDef select_boxes{.name = "Nms", .operands = {5}, .infer = infer_select_boxes};
const OpDef scaled_weights{.name = "WidenWeights", .operands = {2}, .infer = infer_scaled_weights};
const OpDef noise{.name = "Noise", .operands = {1}, .infer = infer_noise, .effects = kRandom};
const OpDef find_strings{.name = "FindStrings", .operands = {1}, .infer = infer_find_strings};
const OpDef channels_last{.name = "ChannelsLast", .operands = {1}, .infer = infer_channels_last};

Val cut(Val x, Val starts, Val ends, const Ints& axes, const Ints& steps) {
  return axes.empty() ? x : build(cut_op, {x, starts, ends}, {{"axes", axes}, {"steps", steps}});
}

}  // namespace thaw::core::exporting
