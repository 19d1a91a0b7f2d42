// Convolutions: plain, depthwise, transposed, and those that TensorFlow's own optimisers fused.
#include "ops/conv.h"

#include "base/text.h"
#include "codecs/xla.h"
#include "lower/families.h"
#include "lower/recipes.h"
#include "lower/spatial.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

int spatial_rank(const Call& c) { return c.op.find("3D") == std::string_view::npos ? 2 : 3; }

Val filter_of(const Call& c) {
  return c.op.find("Depthwise") == std::string_view::npos ? c[1] : grouped_filter(c[1], 2);
}

// Any divisor of the filter's channels would fit a grouped convolution, but not a depthwise one.
Val checked_depth(const Call& c, Val x, Val filter) {
  if (c.op.find("Depthwise") == std::string_view::npos) return x;
  const int64_t depth = filter.shape()[2];
  return x.shape()[-1] == depth ? x : ensure_shape(x, {kUnknown, kUnknown, kUnknown, depth});
}

// With the channels last.
Val convolve(const Call& c, const Spatial& spatial) {
  return conv(checked_depth(c, spatial.enter(c[0]), c[1]), filter_of(c), spatial.window());
}

Val lower_conv(Call& c) {
  const Spatial spatial(c, spatial_rank(c));
  return spatial.leave(convolve(c, spatial));
}

// `Conv` has any number of batch axes.
Val lower_batched_conv(Call& c) {
  const int64_t rank = std::ssize(c.attrs.ints("strides")) - 2;
  require(rank >= 1 && rank <= kMaxSpatialAxes, "it cannot have {} strides", rank + 2);
  const Spatial spatial(c, static_cast<int>(rank));
  const auto apply = [&](Val x) { return spatial.leave(conv(spatial.enter(x), c[1], spatial.window())); };
  return c.integer("batch_dims", 1) == 1 ? apply(c[0]) : with_one_batch_axis(c[0], rank + 1, apply);
}

Val lower_conv_transpose(Call& c) {
  const int rank = spatial_rank(c);
  const Spatial spatial(c, rank);
  const Val x = spatial.enter(c[2]);
  Val shape = c.op == "Conv3DBackpropInput" ? shape_of(c[0]) : c[0];
  if (rank == 2 && shape.shape() == Shape{2}) {  // height and width alone
    shape = concat({stack({dim(x, 0)}), shape, stack({dim(c[1], 2)})}, 0);
  } else if (spatial.is_channels_first()) {
    shape = gather(shape, c.builder.ints(rank == 2 ? Ints{0, 2, 3, 1} : Ints{0, 2, 3, 4, 1}));
  }
  return spatial.leave(checked_depth(c, conv_transpose(x, filter_of(c), shape, spatial.window()), c[1]));
}

// The steps that Grappler fused into a product. `enter` gives another tensor the layout of `y`.
Val fused_steps(Call& c, Val y, FunctionRef<Val(Val)> enter) {
  size_t next = 2;
  for (const std::string& step : c.attrs.get<Strings>("fused_ops")) {
    if (step == "BiasAdd") {
      y = y + c[next++];
    } else if (step == "Add") {
      y = y + enter(c[next++]);
    } else if (step == "FusedBatchNorm") {
      y = (y - c[next + 2]) * (c[next] * rsqrt(c[next + 3] + c.real("epsilon", 1e-4))) + c[next + 1];
      next += 4;
    } else if (step == "LeakyRelu") {
      y = leaky_relu(y, c.real("leakyrelu_alpha", 0.2));
    } else if (step == "Relu" || step == "Relu6" || step == "Elu") {
      y = step == "Relu" ? relu(y) : unary(step == "Elu" ? Unary::elu : Unary::relu6, y);
    } else if (step == "Tanh" || step == "Sigmoid") {
      y = step == "Tanh" ? tanh(y) : sigmoid(y);
    } else {
      refuse("a product fused with {} is not supported", quote(step));
    }
  }
  return y;
}

Val lower_fused_conv(Call& c) {
  const Spatial spatial(c, spatial_rank(c));
  if (c.text("filter_format", "HWIO") != "HWIO" || !is_float(c[0].dtype()))
    refuse("a fused convolution is supported with floats and an HWIO filter");
  return spatial.leave(fused_steps(c, convolve(c, spatial), [&](Val x) { return spatial.enter(x); }));
}

Val lower_fused_matmul(Call& c) {
  const Val product = matmul(c[0], c[1], c.flag("transpose_a", false), c.flag("transpose_b", false));
  return fused_steps(c, product, [](Val x) { return x; });
}

// (x, filter, bias, side input, scale of the convolution, scale of the side input)
Val lower_conv_bias_activation(Call& c) {
  const Spatial spatial(c, 2);
  const std::string format = c.text("filter_format", "HWIO");
  const std::string activation = c.text("activation_mode", "Relu");
  if (format != "HWIO" && format != "OIHW") refuse("the filter format {} is not supported", quote(format));
  if (activation != "Relu" && activation != "None")
    refuse("the activation {} is not supported", quote(activation));
  if (!is_float(c[0].dtype())) refuse_dtype(c[0].dtype());
  const Val filter = format == "OIHW" ? transpose(c[1], {2, 3, 1, 0}) : c[1];
  Val y = conv(spatial.enter(c[0]), filter, spatial.window()) * c[4] + c[2];
  // With a scale of zero, the side input may be empty.
  if (c.known(5, "side_input_scale").to_number() != 0) y = y + spatial.enter(c[3]) * c[5];
  return spatial.leave(activation == "Relu" ? relu(y) : y);
}

// The last two inputs are the paddings and the filter.
Val mirror_and_convolve(const Call& c, Val x) {
  const std::string& mode = c.attrs.text("mode");
  require(mode == "REFLECT" || mode == "SYMMETRIC", "the mode should be REFLECT or SYMMETRIC");
  const Val padded = pad(x, c[c.count() - 2], {}, mode == "REFLECT" ? "reflect" : "symmetric");
  return conv(padded, c[c.count() - 1], Spatial(c, 2).window());
}

// Puts `rate - 1` zeros between the neighbours along an axis.
Val spread(Val x, int rank, int64_t axis, int64_t rate) {
  require(rate >= 1 && rate <= std::numeric_limits<int32_t>::max(), "a dilation cannot be {}", rate);
  if (rate == 1) return x;
  Ints margins(2 * (rank + 1));
  margins[2 * axis + 3] = rate - 1;
  Vals dims;
  for (int i = 0; i < rank; ++i) dims.push_back(i == axis ? dim(x, i) * rate : dim(x, i));
  return slice_axis(reshape(pad(expand_dims(x, axis + 1), margins), stack(dims)), axis, 0, 1 - rate);
}

// Negative padding crops.
Val pad_or_crop(Val x, int rank, int64_t axis, int64_t before, int64_t after) {
  Ints margins(2 * rank);
  margins[2 * axis] = std::max<int64_t>(before, 0);
  margins[2 * axis + 1] = std::max<int64_t>(after, 0);
  return slice_axis(pad(x, margins), axis, std::max<int64_t>(-before, 0), after < 0 ? after : kToEnd);
}

// (x, filter, strides, padding [spatial, 2], dilation of x, dilation of the filter, groups)
Val lower_xla_conv(Call& c) {
  if (c.integer("batch_group_count", 1) != 1) refuse("a batch_group_count other than 1 is not supported");
  const ConvAxes axes = decode_conv_axes(c.attrs.text("dimension_numbers"));
  const auto rank = static_cast<int>(axes.input.size());
  const auto setting = [&](size_t input, std::string_view what, int64_t per_axis) {
    Ints values = c.known(input, what).to_ints();
    require(std::ssize(values) == (rank - 2) * per_axis, "its {} does not fit {} spatial axes", what,
            rank - 2);
    return values;
  };
  Window window{setting(2, "window_strides", 1), setting(5, "rhs_dilation", 1)};
  const Ints padding = setting(3, "padding", 2);
  const Ints rates = setting(4, "lhs_dilation", 1);
  const DType dtype = c.dtype("preferred_element_type", c[0].dtype());
  Val x = transpose(cast(c[0], dtype), axes.input);
  for (int i = 0; i < rank - 2; ++i) {
    const int64_t before = padding[2 * i];
    const int64_t after = padding[2 * i + 1];
    const bool crops = before < 0 || after < 0;
    x = spread(x, rank, i + 1, rates[i]);
    if (crops) x = pad_or_crop(x, rank, i + 1, before, after);
    window.pads_before.push_back(crops ? 0 : before);
    window.pads_after.push_back(crops ? 0 : after);
  }
  Ints to_output(rank);
  for (int i = 0; i < rank; ++i) to_output[axes.output[i]] = i;
  return transpose(conv(x, transpose(cast(c[1], dtype), axes.filter), window), to_output);
}

constexpr Lowering kLowerings[] = {
    {"Conv2D Conv3D DepthwiseConv2dNative", [](Call& c) { return lower_conv(c); }},
    {"Conv", [](Call& c) { return lower_batched_conv(c); }},
    {"Conv2DBackpropInput Conv3DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
     [](Call& c) { return lower_conv_transpose(c); }},
    {"_FusedMatMul", [](Call& c) { return lower_fused_matmul(c); }},
    {"_FusedConv2D _FusedConv3D _FusedDepthwiseConv2dNative", [](Call& c) { return lower_fused_conv(c); }},
    {"FusedConv2DBiasActivation", [](Call& c) { return lower_conv_bias_activation(c); }},
    {"XlaConv XlaConvV2", [](Call& c) { return lower_xla_conv(c); }},
    {"FusedPadConv2D", [](Call& c) { return mirror_and_convolve(c, c[0]); }},
    {"FusedResizeAndPadConv2D",
     [](Call& c) {
       const Val resized = resize(c[0], c[1], "bilinear", c.flag("resize_align_corners", false), false);
       return mirror_and_convolve(c, cast(resized, c[0].dtype()));
     }},
};

}  // namespace

Family conv_lowerings() { return kLowerings; }

}  // namespace thaw::core
