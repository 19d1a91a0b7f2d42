// keras.ops: activations, normalisation, convolution, pooling and images.
#include <absl/strings/ascii.h>

#include "base/text.h"
#include "formats/keras/activations.h"
#include "formats/keras/arrays.h"
#include "formats/keras/images.h"
#include "formats/keras/operations.h"
#include "formats/keras/promotion.h"
#include "lower/contraction.h"
#include "lower/recipes.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/pool.h"
#include "ops/range.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

constexpr double kEpsilon = 1e-7;

Val real(const Invocation& f) { return floating(f.x()); }

// An argument in the type of the first; unset if it is left out.
Val beside(const Invocation& f, std::string_view parameter) {
  return f[parameter] ? cast(f.tensor(f[parameter]), real(f).dtype()) : Val{};
}

Vals activation(Invocation& f) {
  return {along_axis(real(f), f["axis"].integer(-1), find_activation(f.op, f.layer.origin))};
}

// Over any set of axes.
Val normalized_exponential(Invocation& f) {
  const Val x = real(f);
  const Ints axes = f.axes(x);
  const bool is_log = f.op == "LogSoftmax";
  if (axes.size() == 1) return softmax_along(x, axes[0], is_log);
  const Val shifted = x - reduce(Reduction::max, x, axes, true);
  const Val logs = shifted - log_sum_exp(shifted, axes, true);
  return is_log ? logs : exp(logs);
}

// A parameter with the sizes of `x` along `axes`, made to broadcast against it.
Val spread_along(Val parameter, Val x, const Ints& axes) {
  if (!parameter || known_rank(parameter) == known_rank(x)) return parameter;
  Vals shape(known_rank(x), x.builder().number(1, DType::int32));
  for (const int64_t axis : axes) shape[x.shape().normalize_axis(axis)] = dim(x, axis);
  return reshape(parameter, stack(shape));
}

Val batch_norm(Invocation& f) {
  const Val x = real(f);
  const auto along = [&](std::string_view name) {
    return spread_along(beside(f, name), x, {f["axis"].integer()});
  };
  require(f["mean"] && f["variance"], "it needs a mean and a variance");
  return standardize(x, {along("mean"), along("variance")}, f["epsilon"].number(1e-3), along("scale"),
                     along("offset"));
}

Val layer_norm(Invocation& f) {
  const Val x = real(f);
  const Ints axes = f.axes(x);
  return standardize(x, moments(x, axes, true), f["epsilon"].number(kEpsilon),
                     spread_along(beside(f, "gamma"), x, axes), spread_along(beside(f, "beta"), x, axes));
}

Val rms_norm(Invocation& f) {
  const Val x = real(f);
  const Val y =
      x * rsqrt(reduce(Reduction::mean, square(x), f.axes(x), true) + f["epsilon"].number(kEpsilon));
  return f["scale"] ? y * beside(f, "scale") : y;
}

Val normalize(Invocation& f) {
  const Val x = real(f);
  const double order = f["order"].number(2);
  const double epsilon = f["epsilon"].number(kEpsilon);
  if (order == 2) return unit_length(x, f.axes(x), epsilon * epsilon);
  return x / maximum(pow(reduce(Reduction::sum, pow(abs(x), order), f.axes(x), true), 1 / order), epsilon);
}

Val one_hot_of(Invocation& f) {
  const DType dtype = f.dtype(DType::float32);
  return one_hot(cast(f.x(), DType::int64), f.tensor(f["num_classes"]), f.builder.number(1, dtype),
                 f.builder.number(0, dtype), f["axis"].integer(-1));
}

// Of [batch, time, heads, size].
Val dot_product_attention(Invocation& f) {
  const Vals v = promoted(f, {f["query"], f["key"], f["value"]});
  const auto for_each_head = [&](Val x) {
    return x.shape()[2] == v[0].shape()[2] ? x
                                           : gather(x, range(dim(v[0], 2)) / (dim(v[0], 2) / dim(x, 2)), 2);
  };
  const Val scale = f["scale"] ? beside(f, "scale") : rsqrt(cast(dim(v[1], -1), v[0].dtype()));
  Val scores = einsum("btnh,bsnh->bnts", {v[0], for_each_head(v[1])}) * scale;
  if (f["bias"]) scores = scores + beside(f, "bias");
  constexpr double kMaskedScore = -2e38;
  if (f["mask"]) scores = select(truth(f.tensor(f["mask"])), scores, kMaskedScore);
  if (f["is_causal"].flag(false))
    scores = select(less_equal(range(dim(scores, 3)), expand_dims(range(dim(scores, 2)), 1)), scores,
                    kMaskedScore);
  return einsum("bnts,bsnh->btnh", {softmax(scores), for_each_head(v[2])});
}

// Runs `work` with the channels last; otherwise they are at `first_axis`.
Val with_channels_last(const Invocation& f, Val x, int first_axis, FunctionRef<Val(Val)> work) {
  const std::string fallback = f.layer.origin.has_channels_first ? "channels_first" : "channels_last";
  return along_axis(x, f["data_format"].text(fallback) == "channels_first" ? first_axis : -1, work);
}

Window window_for(const Invocation& f, Val x) {
  const int rank = known_rank(x) - 2;
  require(rank >= 1 && rank <= kMaxSpatialAxes, "it cannot take an input of the shape {}", x.shape());
  const std::string padding = absl::AsciiStrToLower(f["padding"].text("valid"));
  if (padding != "valid" && padding != "same") refuse("the padding {} is not supported", quote(padding));
  Window window = Window::dense(rank);
  window.is_same = padding == "same";
  window.strides = f["strides pool_size"].ints(rank, 1);
  window.dilations = f["dilation_rate"].ints(rank, 1);
  return window;
}

Val pooling(Invocation& f) {
  return with_channels_last(f, f.x(), 1, [&](Val x) {
    const Window window = window_for(f, x);
    return (f.op == "MaxPool" ? max_pool : average_pool)(x, f["pool_size"].ints(window.rank(), 1), window);
  });
}

Val convolution(Invocation& f) {
  return with_channels_last(f, real(f), 1, [&](Val x) {
    const Window window = window_for(f, x);
    const Val kernel = cast(f.tensor(f.at(1)), x.dtype());
    const Val y = conv(x, f.op == "Conv" ? kernel : grouped_filter(kernel, window.rank()), window);
    return f["pointwise_kernel"] ? conv(y, beside(f, "pointwise_kernel"), Window::dense(window.rank())) : y;
  });
}

Val resize_op(Invocation& f) {
  const Ints size = f["size"].ints(2, 0);
  return with_channels_last(f, f.x(), -3,
                            [&](Val x) { return fit_images(x, size[0], size[1], f.layer.config); });
}

Val to_grayscale(Invocation& f) {
  return with_channels_last(f, f.x(), -3, [&](Val x) {
    if (x.shape()[-1] == 1) return x;
    const Val weights = f.builder.constant(Tensor::of<double>({3}, {0.2989, 0.587, 0.114}));
    const Val colors = floating(x);
    return cast(reduce(Reduction::sum, colors * cast(weights, colors.dtype()), Ints{-1}, true), x.dtype());
  });
}

// Spectra are pairs of a real and an imaginary part.
Vals fourier(Invocation& f) {
  Val spectrum;
  if (f.op == "RFFT") {
    spectrum = f.apply({f.x(), f["fft_length"] ? f.vector("fft_length") : dims(f.x(), -1, kToEnd)});
  } else {
    const Vals parts = f.tensors(f.at(0));
    require(parts.size() == 2, "it takes a real and an imaginary part");
    spectrum = f.apply({binary(Binary::complex, parts[0], parts[1])});
  }
  return {unary(Unary::real, spectrum), unary(Unary::imag, spectrum)};
}

constexpr Function kOperations[] = {
    {"Relu:relu Relu6:relu6 Sigmoid:sigmoid SparseSigmoid:sparse_sigmoid Softplus:softplus Softsign:softsign "
     "SparsePlus:sparse_plus Silu:silu LogSigmoid:log_sigmoid HardSigmoid:hard_sigmoid HardSilu:hard_silu "
     "Selu:selu TanhShrink:tanh_shrink HardTanh:hard_tanh",
     "x", activation},
    {"Glu:glu Sparsemax:sparsemax", "x axis", activation},
    {"Softmax LogSoftmax", "x axis", [](Invocation& f) { return normalized_exponential(f); }},
    {"LeakyRelu", "x negative_slope",
     [](Invocation& f) { return leaky_relu(real(f), f["negative_slope"].number(0.2)); }},
    {"Elu", "x alpha", [](Invocation& f) { return elu(real(f), f["alpha"].number(1)); }},
    {"Celu", "x alpha",
     [](Invocation& f) {
       const double alpha = f["alpha"].number(1);
       return relu(real(f)) + alpha * unary(Unary::expm1, minimum(real(f), 0) / alpha);
     }},
    {"Gelu", "x approximate", [](Invocation& f) { return gelu(real(f), f["approximate"].flag(true)); }},
    {"Squareplus", "x b",
     [](Invocation& f) { return (real(f) + sqrt(square(real(f)) + f["b"].number(4))) / 2; }},
    {"SoftShrink", "x threshold",
     [](Invocation& f) {
       return real(f) - clamp(real(f), -f["threshold"].number(0.5), f["threshold"].number(0.5));
     }},
    {"HardShrink", "x threshold",
     [](Invocation& f) { return select(greater(abs(real(f)), f["threshold"].number(0.5)), real(f), 0); }},
    {"Threshold", "x threshold default_value",
     [](Invocation& f) {
       return select(greater(real(f), f["threshold"].number()), real(f), f["default_value"].number());
     }},

    {"BatchNorm", "x mean variance offset scale axis epsilon", [](Invocation& f) { return batch_norm(f); }},
    {"LayerNorm", "x gamma beta axis epsilon", [](Invocation& f) { return layer_norm(f); }},
    {"RMSNorm", "x scale axis epsilon", [](Invocation& f) { return rms_norm(f); }},
    {"Normalize", "x axis order epsilon", [](Invocation& f) { return normalize(f); }},
    {"Moments", "x axes keepdims",
     [](Invocation& f) {
       const Moments found = moments(real(f), f["axes"].ints(), f["keepdims"].flag(false));
       return Vals{found.mean, found.variance};
     }},
    {"OneHot", "x num_classes axis dtype", [](Invocation& f) { return one_hot_of(f); }},
    {"MultiHot", "inputs num_classes axis dtype",
     [](Invocation& f) {
       return reduce(Reduction::max, one_hot_of(f), Ints{known_rank(f.x()) > 1 ? 1 : 0});
     }},
    {"DotProductAttention", "query key value bias mask scale is_causal",
     [](Invocation& f) { return dot_product_attention(f); }},

    {"MaxPool AveragePool", "inputs pool_size strides padding data_format",
     [](Invocation& f) { return pooling(f); }},
    {"Conv DepthwiseConv", "inputs kernel strides padding data_format dilation_rate",
     [](Invocation& f) { return convolution(f); }},
    {"SeparableConv", "inputs depthwise_kernel pointwise_kernel strides padding data_format dilation_rate",
     [](Invocation& f) { return convolution(f); }},
    {"Resize",
     "images size interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value "
     "data_format",
     [](Invocation& f) { return resize_op(f); }},
    {"RGBToGrayscale", "images data_format", [](Invocation& f) { return to_grayscale(f); }},
    {"RGBToHSV HSVToRGB", "images data_format",
     [](Invocation& f) { return with_channels_last(f, f.x(), -3, [&](Val x) { return f.apply({x}); }); }},
    {"FFT FFT2:FFT2D IFFT2:IFFT2D", "x", fourier},
    {"RFFT", "x fft_length", fourier},
};

}  // namespace

Functions network_operations() { return kOperations; }

}  // namespace thaw::core::keras
