// Convolutions of every kind.
#include <numeric>

#include "base/text.h"
#include "formats/keras/families.h"
#include "formats/keras/spatial.h"
#include "lower/contraction.h"
#include "lower/recipes.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/patches.h"
#include "ops/shape.h"

namespace thaw::core::keras {
namespace {

int64_t filters(const Layer& l) { return l.config["filters nb_filter"].integer(); }

// Theano convolves where TensorFlow correlates. Keras up to 2.3 flips such kernels as it loads them and
// today's does not, so either answer would differ from somebody's Keras.
void require_known_direction(const Layer& l, const Ints& size) {
  if (l.origin.is_theano && Shape(size).size() > 1) {
    refuse(
        "its kernel is Theano's, which Keras 2.3 flips and later versions do not; load the model in the "
        "Keras whose answers you want, on TensorFlow, and save it again");
  }
}

// Keras 1 keeps the kernel of a 1-D convolution as that of a 2-D one, in either of its layouts.
Val keras1_line_kernel(Layer& l, std::string_view role, const Shape& shape) {
  const Val stored = l.weight(role, Shape::of_rank(4));
  const bool is_as_later = compatible(stored.shape(), {shape[0], 1, shape[1], shape[2]});
  return ensure_shape(squeeze(is_as_later ? stored : transpose(stored, {2, 3, 1, 0}), {1}), shape);
}

// `work` sees one batch axis, and the channels last. The activation sees the layer's own layout.
Val apply(Layer& l, FunctionRef<Val(Val)> work) {
  const int rank = spatial_rank(l) + 2;
  const auto in_layout = [&](Val x) {
    const Val y = work(l.enter(ensure_shape(x, Shape::of_rank(rank))));
    return l.leave(l.add_bias(y, y.shape()[-1]));
  };
  const Val x = l.floats();
  return l.activate(x.shape().rank() > rank ? with_one_batch_axis(x, rank - 1, in_layout) : in_layout(x));
}

// Any multiple of a kernel's channels would pass for a grouped convolution.
Val with_channels(Val x, int64_t channels) {
  Shape shape = x.shape();
  shape.set(-1, channels);
  return x.shape() == shape ? x : ensure_shape(x, shape);
}

Val plain(Layer& l, Val x) {
  const Ints size = kernel_size(l);
  const int64_t groups = l.config["groups"].integer(1);
  require(groups > 0 && groups <= filters(l), "it cannot have {} groups", groups);
  const int64_t in = x.shape()[-1] == kUnknown ? kUnknown : x.shape()[-1] / groups;
  const Val kernel = convolution_kernel(l, "kernel", size, in, filters(l));
  return conv(with_channels(x, kernel.shape()[-2] * groups), kernel, window_of(l, size));
}

Val depthwise(Layer& l, Val x) {
  const Ints size = kernel_size(l);
  require_known_direction(l, size);
  const Shape channels{x.shape()[-1], l.config["depth_multiplier"].integer(1)};
  const Val kernel = l.weight("depthwise_kernel", Shape(size) + channels);
  return conv(with_channels(x, kernel.shape()[-2]), grouped_filter(kernel, spatial_rank(l)),
              window_of(l, size));
}

Val separable(Layer& l, Val x) {
  const Val y = depthwise(l, x);
  const int rank = spatial_rank(l);
  return conv(y, l.weight("pointwise_kernel", Shape(Ints(rank, 1)) + Shape{y.shape()[-1], filters(l)}),
              Window::dense(rank));
}

Val transposed_side(const Layer& l, Val side, int axis, const Window& window, int64_t size) {
  if (const Config shape = l.config["output_shape"]; l.origin.major == 1)
    return l.builder.number(shape.at(axis + (l.is_channels_first() ? 2 : 1)).number(), DType::int32);
  const int64_t stride = window.strides[axis];
  const int64_t reach = (size - 1) * window.dilations[axis] + 1;
  const Config extra = l.config["output_padding"];
  if (!extra) return side * stride + (window.is_same ? 0 : std::max<int64_t>(reach - stride, 0));
  return (side - 1) * stride + ((window.is_same ? reach % 2 : reach) + extra.ints(window.rank(), 0)[axis]);
}

Val transposed(Layer& l, Val x) {
  const Ints size = kernel_size(l);
  const int64_t in = x.shape()[-1];
  const Val kernel = l.origin.major == 1
                         ? transpose(convolution_kernel(l, "kernel", size, in, filters(l)), {0, 1, 3, 2})
                         : convolution_kernel(l, "kernel", size, filters(l), in);
  const Window window = window_of(l, size);
  Vals shape = {dim(x, 0)};
  for (int axis = 0; axis < window.rank(); ++axis)
    shape.push_back(transposed_side(l, dim(x, axis + 1), axis, window, size[axis]));
  shape.push_back(dim(kernel, -2));
  return conv_transpose(x, kernel, stack(shape), window);
}

// The kernel of a locally connected layer as [places, taps * channels, filters].
Val local_kernel(Layer& l, int64_t places, int64_t taps, int64_t channels) {
  const bool is_first = l.is_channels_first();
  const int64_t depth = taps * channels;
  Val kernel;
  if (l.config["implementation"].integer(1) == 1) {
    kernel = l.weight("kernel", {places, depth, filters(l)});
  } else {
    // The entries of a sparse matrix, with a row for each output.
    const Val entries = l.weight("kernel", {Shape{places, depth, filters(l)}.size()});
    kernel = is_first ? transpose(reshape(entries, Ints{filters(l), places, depth}), {1, 2, 0})
                      : transpose(reshape(entries, Ints{places, filters(l), depth}), {0, 2, 1});
  }
  if (!is_first) return kernel;
  const Val by_channel = reshape(kernel, Ints{places, channels, taps, filters(l)});
  return reshape(transpose(by_channel, {0, 2, 1, 3}), Ints{places, depth, filters(l)});
}

Val locally_connected(Layer& l) {
  const Ints size = kernel_size(l);
  const Window window = window_of(l, size);
  if (l.config["implementation"].integer(1) == 2 || window.is_same)
    refuse(
        "implementation=2 and padding='same' are not supported; write a SavedModel with "
        "model.export(FOLDER)");
  const Val x = l.enter(l.floats());
  Attrs attrs = window.attrs();
  attrs.set("size", size);
  const Val windows = build(op::patches, {x}, attrs);
  if (!windows.shape().slice(1).is_static()) refuse("it needs to know the size of its input; give --shape");
  const Shape places = windows.shape().slice(1, -1);
  const Val kernel = local_kernel(l, places.size(), Shape(size).size(), x.shape()[-1]);
  const Shape row = places + Shape{filters(l)};
  const auto batched = [](const Shape& shape) {
    const Shape whole = Shape{kUnknown} + shape;
    return Ints(whole.begin(), whole.end());
  };
  const Val sums = einsum("bpd,pdf->bpf", {reshape(windows, batched(kernel.shape().slice(0, 2))), kernel});
  Val y = l.leave(reshape(sums, batched(row)));
  // With the channels first, Keras reshapes the bias rather than transposing it.
  if (l.config["use_bias bias"].flag(true))
    y = y + reshape(l.weight("bias", row), batched(y.shape().slice(1)));
  return l.activate(y);
}

template <Val (*kWork)(Layer&, Val)>
constexpr auto kConvolution = [](Layer& l) { return apply(l, [&](Val x) { return kWork(l, x); }); };

constexpr LayerRule kRules[] = {
    {"Conv1D Conv2D Conv3D Convolution1D Convolution2D Convolution3D AtrousConvolution1D AtrousConvolution2D",
     kConvolution<plain>},
    {"DepthwiseConv1D DepthwiseConv2D", kConvolution<depthwise>},
    {"SeparableConv1D SeparableConv2D SeparableConvolution2D", kConvolution<separable>},
    {"Conv1DTranspose Conv2DTranspose Conv3DTranspose Deconvolution2D", kConvolution<transposed>},
    {"LocallyConnected1D LocallyConnected2D", [](Layer& l) { return locally_connected(l); }},
};

}  // namespace

int spatial_rank(const Layer& layer) { return layer.type.at(layer.type.find_first_of("123")) - '0'; }

Ints kernel_size(const Layer& layer) {
  const Config& config = layer.config;
  Ints size;
  if (config["nb_row"]) {
    size = {config["nb_row"].integer(), config["nb_col"].integer()};
  } else if (config["kernel_dim1"]) {
    size = {config["kernel_dim1"].integer(), config["kernel_dim2"].integer(),
            config["kernel_dim3"].integer()};
  } else {
    size = config["kernel_size filter_length"].ints(spatial_rank(layer), 0);
  }
  require(std::ssize(size) == spatial_rank(layer) && std::ranges::min(size) > 0,
          "its kernel cannot have the size [{}]", join(size));
  return size;
}

Window window_of(const Layer& layer, const Ints& size) {
  const int rank = spatial_rank(layer);
  const std::string padding = layer.config["padding border_mode"].text("valid");
  Window window = Window::dense(rank);
  window.strides = layer.config["strides stride subsample subsample_length"].ints(rank, 1);
  window.dilations = layer.config["dilation_rate atrous_rate"].ints(rank, 1);
  window.is_same = padding == "same";
  if (window.is_same || padding == "valid") return window;
  require(padding == "causal" || padding == "full", "{} is not a kind of padding", quote(padding));
  for (int axis = 0; axis < rank; ++axis)
    window.pads_before[axis] = (size[axis] - 1) * window.dilations[axis];
  if (padding == "full") window.pads_after = window.pads_before;
  return window;
}

Val convolution_kernel(Layer& layer, std::string_view role, const Ints& size, int64_t in, int64_t out) {
  require_known_direction(layer, size);
  const Shape shape = Shape(size) + Shape{in, out};
  if (layer.origin.major == 1 && size.size() == 1) return keras1_line_kernel(layer, role, shape);
  if (layer.origin.major > 1 || !layer.is_channels_first()) return layer.weight(role, shape);
  Ints order(size.size());
  std::iota(order.begin(), order.end(), 2);
  order.insert(order.end(), {1, 0});
  return transpose(layer.weight(role, Shape{out, in} + Shape(size)), order);
}

LayerRules convolution_layers() { return kRules; }

}  // namespace thaw::core::keras
