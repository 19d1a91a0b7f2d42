// TFOpLambda and SlicingOpLambda: TensorFlow's Python functions between the layers of Keras 2.
#include <absl/strings/ascii.h>

#include <cmath>

#include "base/text.h"
#include "formats/keras/activations.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"
#include "formats/keras/function.h"
#include "formats/keras/images.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

// The first `count` arguments, with plain values in the type of the tensors beside them.
Vals operands(const Invocation& f, size_t count) {
  std::vector<Config> all;
  for (size_t i = 0; i < count; ++i) all.push_back(f.at(i));
  return f.tensors(Config::of_list(all));
}

Vals elementwise(Invocation& f) { return {f.apply(operands(f, f.count()))}; }

// A tensor, and then sizes or indices.
Vals with_indices(Invocation& f) {
  Vals inputs;
  for (size_t i = 0; i < f.count(); ++i) inputs.push_back(i == 0 ? f.x() : f.tensor(f.at(i), DType::int32));
  return {f.apply(inputs)};
}

Vals reduction(Invocation& f) {
  return {f.apply({f.x(), f.builder.ints(f.axes(f.x()))}, {{"keep_dims", f["keepdims"].flag(false)}})};
}

Vals extreme_position(Invocation& f) {
  const DType dtype = f["output_type"] ? f["output_type"].dtype() : DType::int64;
  return {
      f.apply({f.x(), f.builder.constant(Tensor::scalar(f["axis"].integer(0)))}, {{"output_type", dtype}})};
}

Vals running(Invocation& f) {
  return {f.apply({f.x(), f.builder.number(double(f["axis"].integer(0)), DType::int32)},
                  {{"exclusive", f["exclusive"].flag(false)}, {"reverse", f["reverse"].flag(false)}})};
}

Vals normalized_exponential(Invocation& f) {
  return {along_axis(f.x(), f["axis dim"].integer(-1), [&](Val x) { return f.apply({x}); })};
}

Vals measure(Invocation& f) {
  return {f.apply({f.x()}, {{"out_type", f["out_type"] ? f["out_type"].dtype() : DType::int32}})};
}

Vals blocks(Invocation& f) {
  return {f.apply(
      {f.x()}, {{"block_size", f["block_size"].integer()}, {"data_format", f["data_format"].text("NHWC")}})};
}

Vals legacy_resize(Invocation& f) {
  return {f.apply({f.x(), f.vector("size")}, {{"align_corners", f["align_corners"].flag(false)},
                                              {"half_pixel_centers", f["half_pixel_centers"].flag(false)}})};
}

Vals activation(Invocation& f) { return {find_activation(f.op, f.layer.origin)(f.x())}; }

// Integers are divided as floats that can hold them.
Val true_divide(Invocation& f) {
  const Vals pair = operands(f, 2);
  const DType given = pair[0].dtype();
  const DType dtype =
      !is_integer(given) ? given : (element_size(given) > 2 ? DType::float64 : DType::float32);
  return cast(pair[0], dtype) / cast(pair[1], dtype);
}

Val where(Invocation& f) {
  const Val condition = f.tensor(f.at(0), DType::boolean);
  if (!f["x"] && !f["y"]) return tensorflow_op("Where", {condition})[0];
  const Vals pair = f.tensors(Config::of_list({f["x"], f["y"]}));
  return f.apply({condition, pair[0], pair[1]});
}

Val matrix_product(Invocation& f) {
  const Vals pair = operands(f, 2);
  const bool adjoint_a = f["adjoint_a"].flag(false), adjoint_b = f["adjoint_b"].flag(false);
  return matmul(adjoint_a ? conj(pair[0]) : pair[0], adjoint_b ? conj(pair[1]) : pair[1],
                adjoint_a || f["transpose_a"].flag(false), adjoint_b || f["transpose_b"].flag(false));
}

Val norm(Invocation& f) {
  const Config order = f["ord"];
  const bool is_euclidean = !order || order.is_text() || (order.number() == 2 && f["axis"].size() < 2);
  if (is_euclidean) return sqrt(f.reduced(Reduction::sum, square(abs(f.x()))));
  if (f["axis"].size() > 1) refuse("of the matrix norms, only Frobenius's is supported");
  if (std::isinf(order.number())) return f.reduced(Reduction::max, abs(f.x()));
  return pow(f.reduced(Reduction::sum, pow(abs(f.x()), order.number())), 1 / order.number());
}

Val one_hot_of(Invocation& f) {
  const Config given = f["on_value off_value"];
  const DType dtype = f.dtype(given ? f.tensor(given).dtype() : DType::float32);
  const auto value = [&](std::string_view name, double fallback) {
    return f[name] ? f.tensor(f[name], dtype) : f.builder.number(fallback, dtype);
  };
  return one_hot(f.x(), f.tensor(f["depth"]), value("on_value", 1), value("off_value", 0),
                 f["axis"].integer(-1));
}

Vals split_of(Invocation& f) {
  const Config parts = f["num_or_size_splits"];
  const int64_t axis = f["axis"].integer(0);
  if (parts.is_number()) return split(f.x(), axis, parts.integer());
  const Val sizes = f.vector("num_or_size_splits");
  return split(f.x(), axis, sizes.shape()[0], sizes);
}

Val range_of(Invocation& f) {
  Vals bounds;
  for (size_t i = 0; i < 3; ++i) bounds.push_back(f.at(i) ? f.tensor(f.at(i)) : Val{});
  if (!bounds[1]) std::swap(bounds[0], bounds[1]);
  DType dtype = DType::int32;
  for (const DType wider : {DType::int64, DType::float32, DType::float64}) {
    for (const Val bound : bounds) dtype = bound && bound.dtype() == wider ? wider : dtype;
  }
  dtype = f.dtype(dtype);
  for (size_t i = 0; i < 3; ++i)
    bounds[i] = bounds[i] ? cast(bounds[i], dtype) : f.builder.number(i == 2 ? 1 : 0, dtype);
  return range(bounds[0], bounds[1], bounds[2]);
}

Val pad_of(Invocation& f) {
  const Val value = f["constant_values"] ? f.tensor(f["constant_values"], f.x().dtype()) : Val{};
  return pad(f.x(), f.tensor(f["paddings"], DType::int32), value,
             absl::AsciiStrToLower(f["mode"].text("constant")));
}

Val transpose_of(Invocation& f) {
  if (f["perm"]) return transpose(f.x(), f.vector("perm"));
  return transpose(f.x(), reverse(range(rank_of(f.x())), Ints{0}));
}

// A window's setting for an NHWC image, given for all four axes, for two, or as one number.
Ints for_four_axes(const Config& setting) {
  if (setting.size() == 4) return setting.ints();
  const Ints spatial = setting.size() == 1 ? setting.at(0).ints(2, 1) : setting.ints(2, 1);
  return {1, spatial[0], spatial[1], 1};
}

Vals windowed(Invocation& f) {
  if (f["data_format"].text("NHWC") != "NHWC" || !f["padding"].is_text() || known_rank(f.x()) != 4)
    refuse("it is supported only for NHWC images, with the padding SAME or VALID");
  const Ints size = for_four_axes(f["ksize sizes"]);
  const Ints rates = for_four_axes(f["dilations rates"]);
  Vals inputs{f.x()};
  if (const Config filter = f["filters filter"]) inputs.push_back(f.tensor(filter, f.x().dtype()));
  return {f.apply(inputs, {{"ksize", size},
                           {"ksizes", size},
                           {"strides", for_four_axes(f["strides"])},
                           {"dilations", rates},
                           {"rates", rates},
                           {"padding", f["padding"].text()}})};
}

Val filled(Invocation& f, Val shape, DType dtype) {
  return broadcast_to(f.builder.number(f.op == "ones" ? 1 : 0, f.dtype(dtype)), shape);
}

constexpr Function kFunctions[] = {
    {"math.abs:Abs math.negative:Neg math.sign:Sign math.square:Square math.sqrt:Sqrt math.rsqrt:Rsqrt "
     "math.reciprocal:Reciprocal math.exp:Exp math.expm1:Expm1 math.log:Log math.log1p:Log1p math.sin:Sin "
     "math.cos:Cos math.tan:Tan math.asin:Asin math.acos:Acos math.atan:Atan math.sinh:Sinh math.cosh:Cosh "
     "math.tanh:Tanh math.asinh:Asinh math.acosh:Acosh math.atanh:Atanh math.erf:Erf math.erfc:Erfc "
     "math.floor:Floor math.ceil:Ceil math.round:Round math.rint:Rint math.sigmoid:Sigmoid math.is_nan:IsNan "
     "math.is_inf:IsInf math.is_finite:IsFinite math.logical_not:LogicalNot math.lgamma:Lgamma "
     "math.digamma:Digamma math.conj:Conj bitwise.invert:Invert",
     "x", elementwise},
    {"nn.relu:Relu nn.relu6:Relu6 nn.elu:Elu nn.selu:Selu math.softplus:Softplus nn.softsign:Softsign",
     "features", elementwise},
    {"identity:Identity stop_gradient:Identity math.real:Real math.imag:Imag math.angle:Angle rank:Rank "
     "signal.fft:FFT signal.ifft:IFFT signal.fft2d:FFT2D signal.ifft2d:IFFT2D linalg.inv:MatrixInverse "
     "linalg.det:MatrixDeterminant",
     "input", elementwise},
    {"image.rgb_to_hsv:RGBToHSV image.hsv_to_rgb:HSVToRGB", "images", elementwise},
    {"__operators__.add:AddV2 math.add:AddV2 math.subtract:Sub math.multiply:Mul math.pow:Pow "
     "realdiv:RealDiv "
     "math.floordiv:FloorDiv compat.v1.floor_div:FloorDiv math.floormod:FloorMod math.maximum:Maximum "
     "math.minimum:Minimum math.squared_difference:SquaredDifference math.divide_no_nan:DivNoNan "
     "math.multiply_no_nan:MulNoNan math.equal:Equal math.not_equal:NotEqual math.less:Less "
     "math.less_equal:LessEqual math.greater:Greater math.greater_equal:GreaterEqual "
     "math.logical_and:LogicalAnd math.logical_or:LogicalOr math.logical_xor:NotEqual math.xlogy:Xlogy "
     "math.xdivy:Xdivy bitwise.bitwise_and:BitwiseAnd bitwise.bitwise_or:BitwiseOr "
     "bitwise.bitwise_xor:BitwiseXor bitwise.left_shift:LeftShift bitwise.right_shift:RightShift",
     "x y", elementwise},
    {"__operators__.eq:Equal __operators__.ne:NotEqual", "self other", elementwise},
    {"math.atan2:Atan2", "y x", elementwise},
    {"dtypes.complex:Complex", "real imag", elementwise},
    {"clip_by_value:ClipByValue", "t clip_value_min clip_value_max", elementwise},
    {"math.truediv math.divide", "x y", [](Invocation& f) { return true_divide(f); }},
    {"math.add_n:AddN", "inputs", [](Invocation& f) { return f.apply(f.tensors(f.at(0))); }},
    {"nn.bias_add:BiasAdd", "value bias data_format",
     [](Invocation& f) {
       const bool is_first = f["data_format"].text("").starts_with("NC");
       return f.apply(operands(f, 2), {{"data_format", std::string(is_first ? "NCHW" : "NHWC")}});
     }},
    {"where:SelectV2 compat.v1.where:Select", "condition x y", [](Invocation& f) { return where(f); }},
    {"cast", "x dtype", [](Invocation& f) { return cast(f.x(), f["dtype"].dtype()); }},
    {"convert_to_tensor", "value dtype dtype_hint", [](Invocation& f) { return f.x(); }},

    {"nn.silu:swish nn.swish:swish", "features", activation},
    {"math.log_sigmoid", "x", [](Invocation& f) { return -softplus(-f.x()); }},
    {"nn.gelu", "features approximate",
     [](Invocation& f) { return gelu(f.x(), f["approximate"].flag(false)); }},
    {"nn.leaky_relu", "features alpha",
     [](Invocation& f) { return leaky_relu(f.x(), f["alpha"].number(0.2)); }},
    {"nn.softmax:Softmax compat.v1.math.softmax:Softmax compat.v1.nn.softmax:Softmax "
     "nn.log_softmax:LogSoftmax "
     "compat.v1.nn.log_softmax:LogSoftmax",
     "logits axis dim", normalized_exponential},

    {"math.reduce_sum:Sum math.reduce_mean:Mean math.reduce_prod:Prod math.reduce_max:Max "
     "math.reduce_min:Min "
     "math.reduce_all:All math.reduce_any:Any math.reduce_euclidean_norm:EuclideanNorm",
     "input_tensor axis keepdims", reduction},
    {"math.reduce_logsumexp", "input_tensor axis keepdims",
     [](Invocation& f) { return f.reduced(Reduction::logsumexp, f.x()); }},
    {"math.reduce_variance", "input_tensor axis keepdims", [](Invocation& f) { return f.variance(f.x()); }},
    {"math.reduce_std", "input_tensor axis keepdims", [](Invocation& f) { return sqrt(f.variance(f.x())); }},
    {"norm compat.v1.norm", "tensor ord axis keepdims keep_dims", [](Invocation& f) { return norm(f); }},
    {"math.l2_normalize", "x axis epsilon",
     [](Invocation& f) { return unit_length(f.x(), f.axes(f.x()), f["epsilon"].number(1e-12)); }},
    {"math.argmax:ArgMax math.argmin:ArgMin", "input axis output_type", extreme_position},
    {"math.cumsum:Cumsum math.cumprod:Cumprod", "x axis exclusive reverse", running},
    {"math.top_k", "input k sorted",
     [](Invocation& f) {
       return top_k(f.x(), f["k"] ? f.tensor(f["k"]) : f.builder.number(1, DType::int32),
                    f["sorted"].flag(true));
     }},
    {"sort argsort", "values axis direction stable",
     [](Invocation& f) {
       return sorted_along(f.x(), f["axis"].integer(-1),
                           f["direction"].text("") == "DESCENDING")[f.op == "sort" ? 0 : 1];
     }},

    {"linalg.matmul", "a b transpose_a transpose_b adjoint_a adjoint_b",
     [](Invocation& f) { return matrix_product(f); }},
    {"tensordot", "a b axes",
     [](Invocation& f) { return tensordot(operands(f, 2)[0], operands(f, 2)[1], f["axes"]); }},
    {"linalg.band_part:MatrixBandPart", "input num_lower num_upper", with_indices},
    {"linalg.matrix_transpose", "a", [](Invocation& f) { return swap_axes(f.x(), -1, -2); }},

    {"shape:Shape compat.v1.shape:Shape size:Size compat.v1.size:Size", "input out_type", measure},
    {"reshape", "tensor shape", [](Invocation& f) { return reshape(f.x(), f.vector("shape")); }},
    {"keras.backend.batch_flatten", "x",
     [](Invocation& f) {
       return reshape(f.x(), stack({dim(f.x(), 0), f.builder.number(-1, DType::int32)}));
     }},
    {"ensure_shape", "x shape", [](Invocation& f) { return ensure_shape(f.x(), f["shape"].shape()); }},
    {"expand_dims:ExpandDims", "input axis", with_indices},
    {"squeeze compat.v1.squeeze", "input axis",
     [](Invocation& f) { return squeeze(f.x(), f["axis"].ints()); }},
    {"transpose compat.v1.transpose", "a perm", [](Invocation& f) { return transpose_of(f); }},
    {"tile:Tile", "input multiples", with_indices},
    {"broadcast_to:BroadcastTo", "input shape", with_indices},
    {"reverse:ReverseV2", "tensor axis", with_indices},
    {"roll:Roll", "input shift axis", with_indices},
    {"slice:Slice", "input_ begin size", with_indices},
    {"repeat", "input repeats axis", [](Invocation& f) { return repeat(f.x(), f["repeats"], f["axis"]); }},
    {"pad compat.v1.pad", "tensor paddings mode constant_values", [](Invocation& f) { return pad_of(f); }},
    {"concat", "values axis", [](Invocation& f) { return concat(f.tensors(f.at(0)), f["axis"].integer()); }},
    {"stack", "values axis", [](Invocation& f) { return stack(f.tensors(f.at(0)), f["axis"].integer(0)); }},
    {"split", "value num_or_size_splits axis num", [](Invocation& f) { return split_of(f); }},
    {"unstack", "value num axis",
     [](Invocation& f) {
       return unstack(f.x(), f["axis"].integer(0), f["num"].integer(f.x().shape()[f["axis"].integer(0)]));
     }},
    {"__operators__.getitem", "tensor slice_spec",
     [](Invocation& f) { return subscript(f, f.x(), f.at(1)); }},
    {"gather compat.v1.gather", "params indices validate_indices axis batch_dims",
     [](Invocation& f) {
       const int64_t batch_dims = f["batch_dims"].integer(0);
       return gather(f.x(), f.tensor(f["indices"]), f["axis"].integer(batch_dims), batch_dims);
     }},
    {"gather_nd compat.v1.gather_nd", "params indices batch_dims",
     [](Invocation& f) {
       if (f["batch_dims"].integer(0) != 0) refuse("batch_dims is not supported");
       return gather_nd(f.x(), f.tensor(f["indices"]));
     }},
    {"one_hot", "indices depth on_value off_value axis dtype", [](Invocation& f) { return one_hot_of(f); }},
    {"range", "start limit delta dtype", [](Invocation& f) { return range_of(f); }},
    {"fill", "dims value",
     [](Invocation& f) { return broadcast_to(f.tensor(f["value"]), f.vector("dims")); }},
    {"zeros ones", "shape dtype", [](Invocation& f) { return filled(f, f.vector("shape"), DType::float32); }},
    {"zeros_like:zeros ones_like:ones", "input dtype",
     [](Invocation& f) { return filled(f, shape_of(f.x()), f.x().dtype()); }},

    {"nn.depth_to_space:DepthToSpace compat.v1.nn.depth_to_space:DepthToSpace nn.space_to_depth:SpaceToDepth "
     "compat.v1.nn.space_to_depth:SpaceToDepth",
     "input block_size data_format", blocks},
    {"nn.conv2d:Conv2D compat.v1.nn.conv2d:Conv2D",
     "input filters strides padding data_format dilations filter use_cudnn_on_gpu", windowed},
    {"nn.max_pool:MaxPool nn.max_pool2d:MaxPool nn.avg_pool:AvgPool nn.avg_pool2d:AvgPool",
     "input ksize strides padding data_format", windowed},
    {"image.extract_patches:ExtractImagePatches", "images sizes strides rates padding", windowed},
    {"image.resize", "images size method antialias",
     [](Invocation& f) {
       return resized(f.x(), f.vector("size"), f["method"].text("bilinear"), f["antialias"].flag(false));
     }},
    {"compat.v1.image.resize_bilinear:ResizeBilinear compat.v1.image.resize_bicubic:ResizeBicubic "
     "compat.v1.image.resize_nearest_neighbor:ResizeNearestNeighbor",
     "images size align_corners half_pixel_centers", legacy_resize},
    {"image.flip_left_right", "image", [](Invocation& f) { return reverse(f.x(), Ints{-2}); }},
    {"image.flip_up_down", "image", [](Invocation& f) { return reverse(f.x(), Ints{-3}); }},
};

constexpr LayerRule kRules[] = {
    {"TFOpLambda SlicingOpLambda",
     [](Layer& l) { return Invocation::lower(l, kFunctions, l.config["function"].text()); }, kAsGiven},
    {"InstanceProperty InstanceMethod ClassMethod",
     [](Layer& l) -> Vals {
       refuse(
           "{} is a member of a sparse or ragged tensor, which is not supported; export the model as a "
           "SavedModel",
           quote(l.config["attr_name method_name"].text()));
     }},
};

}  // namespace

LayerRules tensorflow_function_layers() { return kRules; }

}  // namespace thaw::core::keras
