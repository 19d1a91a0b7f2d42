// Activations by name, and the layers that are one.
#include "formats/keras/activations.h"

#include <numeric>

#include "base/text.h"
#include "formats/common/words.h"
#include "formats/keras/families.h"
#include "lower/recipes.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/order.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core::keras {
namespace {

Val hard_sigmoid(Val x) { return relu6(x + 3) / 6; }

Val glu(Val x) {
  const Vals halves = split(x, -1, 2);
  return halves[0] * sigmoid(halves[1]);
}

// The projection onto the simplex: the largest values, less what makes them sum to one.
Val sparsemax(Val x) {
  const Val sorted = top_k(x, dim(x, -1))[0];
  const Val sums = cumulative(Reduction::sum, sorted, x.builder().number(-1, DType::int32));
  const Val shifts = (sums - 1) / cast(range(dim(x, -1)) + 1, x.dtype());
  return relu(x - reduce(Reduction::max, shifts, Ints{-1}, true));
}

struct NamedActivation {
  std::string_view names;
  Activation function;
};

constexpr NamedActivation kActivations[] = {
    {"linear", [](Val x) { return x; }},
    {"relu", relu},
    {"relu6", relu6},
    {"sigmoid", sigmoid},
    {"tanh", tanh},
    {"softplus", softplus},
    {"softmax softmax_v2", softmax},
    {"log_softmax log_softmax_v2", log_softmax},
    {"exponential exp", exp},
    {"elu", [](Val x) { return elu(x, 1); }},
    {"celu", [](Val x) { return elu(x, 1); }},
    {"selu", [](Val x) { return unary(Unary::selu, x); }},
    {"leaky_relu", [](Val x) { return leaky_relu(x, 0.2); }},
    {"softsign", softsign},
    {"swish silu", [](Val x) { return x * sigmoid(x); }},
    {"gelu", [](Val x) { return gelu(x, false); }},
    {"mish", [](Val x) { return x * tanh(softplus(x)); }},
    {"hard_sigmoid", hard_sigmoid},
    {"hard_swish hard_silu", [](Val x) { return x * hard_sigmoid(x); }},
    {"log_sigmoid", [](Val x) { return -softplus(-x); }},
    {"hard_tanh", [](Val x) { return clamp(x, -1, 1); }},
    {"tanh_shrink", [](Val x) { return x - tanh(x); }},
    {"hard_shrink", [](Val x) { return select(greater(abs(x), 0.5), x, 0); }},
    {"soft_shrink", [](Val x) { return x - clamp(x, -0.5, 0.5); }},
    {"sparse_plus", [](Val x) { return select(less(x, 1), square(relu(x + 1)) / 4, x); }},
    {"sparse_sigmoid", [](Val x) { return clamp((x + 1) / 2, 0, 1); }},
    {"squareplus", [](Val x) { return (x + sqrt(square(x) + 4)) / 2; }},
    {"glu", glu},
    {"sparsemax", sparsemax},
};

// The name of a function; nothing for a layer.
std::optional<std::string> function_name(const Config& setting) {
  if (setting.is_text()) return setting.text();
  if (!setting["config"].is_text()) return std::nullopt;
  const std::string module = setting["module"].text("");
  std::string name = setting["config"].text();
  if (!module.starts_with("keras") && !module.starts_with("tensorflow") && module != "builtins")
    refuse("the code of the activation {} is not in the file; write a SavedModel with model.export(FOLDER)",
           quote(name));
  if (module.starts_with("keras.src.ops") && name == "gelu")
    refuse("keras.ops.gelu is not supported as an activation; use 'gelu'");
  return name;
}

Val general_relu(Layer& l) {
  const double slope = l.config["negative_slope"].number(0);
  const double threshold = l.config["threshold"].number(0);
  const Config top = l.config["max_value"];
  const Val x = l.floats();
  if (threshold == 0 && !top) return slope == 0 ? relu(x) : leaky_relu(x, slope);
  Val y = threshold == 0 ? relu(x) : select(greater(x, threshold), x, 0);
  if (top) y = threshold == 0 && top.number() == 6 ? relu6(x) : clamp(y, 0, top.number());
  return slope == 0 ? y : y - slope * relu(threshold - x);
}

Val prelu(Layer& l) {
  const Val x = l.floats();
  Shape shape = x.shape().has_rank() ? x.shape().slice(1) : x.shape();
  for (const int64_t axis : l.config["shared_axes"].ints()) {
    if (shape.has_rank()) shape.set(axis - 1, 1);
  }
  return relu(x) - l.weight("alpha", shape) * relu(-x);
}

Val softmax_over(Val x, const Ints& axes) {
  const Val powers = exp(x - reduce(Reduction::max, x, axes, true));
  return powers / reduce(Reduction::sum, powers, axes, true);
}

Val softmax_layer(Layer& l) {
  const Ints axes = l.config["axis"] ? l.config["axis"].ints() : Ints{-1};
  Val mask = l.argument(1, "mask") ? cast(l.tensor(l.argument(1, "mask")), DType::boolean) : l.mask();
  if (!l.origin.is_at_least(2, 5) && !l.argument(1, "mask")) mask = {};  // it took no mask yet
  const Val x = mask ? select(mask, l.floats(), -1e9) : l.floats();
  const Val y = axes.size() == 1 ? softmax_along(x, axes[0]) : softmax_over(x, axes);
  return mask && l.origin.is_at_least(3, 10) ? select(mask, y, 0) : y;
}

constexpr LayerRule kRules[] = {
    {"Activation", [](Layer& l) { return l.activate(l.floats()); }, kKeepsMask},
    {"ReLU", [](Layer& l) { return general_relu(l); }, kKeepsMask},
    {"LeakyReLU",
     [](Layer& l) { return leaky_relu(l.floats(), l.config["negative_slope alpha"].number(0.3)); },
     kKeepsMask},
    {"PReLU", [](Layer& l) { return prelu(l); }, kKeepsMask},
    {"ELU", [](Layer& l) { return elu(l.floats(), l.config["alpha"].number(1)); }, kKeepsMask},
    {"ThresholdedReLU",
     [](Layer& l) { return select(greater(l.floats(), l.config["theta"].number(1)), l.floats(), 0); },
     kKeepsMask},
    {"Softmax", [](Layer& l) { return softmax_layer(l); }, kKeepsMask},
};

}  // namespace

Val softmax_along(Val x, int64_t axis, bool is_log) {
  const Activation along_last = is_log ? log_softmax : softmax;
  if (axis == -1) return along_last(x);
  if (!x.shape().has_rank()) refuse("it needs to know the rank of its input; give --shape");
  Ints swapped(x.shape().rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[x.shape().normalize_axis(axis)], swapped.back());
  return transpose(along_last(transpose(x, swapped)), swapped);
}

Activation find_activation(std::string_view name, const Origin& origin) {
  if (name == "hard_sigmoid" && origin.major < 3) return [](Val x) { return clamp(x * 0.2 + 0.5, 0, 1); };
  for (const NamedActivation& activation : kActivations) {
    if (is_one_of(name, activation.names)) return activation.function;
  }
  refuse(
      "the code of the activation {} is neither in the file nor in Thaw; write a SavedModel with "
      "model.export(FOLDER)",
      quote(name));
}

Activation Layer::activation(std::string_view spellings, std::string_view fallback) const {
  const Config setting = config[spellings];
  const std::optional<std::string> name = setting ? function_name(setting) : std::string(fallback);
  if (!name) refuse("a layer is not supported as its activation");
  return find_activation(*name, origin);
}

Val Layer::activate(Val x) const {
  const Config setting = config["activation"];
  if (!setting || function_name(setting)) return activation("activation")(x);
  return part("activation", setting, Arguments::of({{x}})).lower().at(0).value;
}

LayerRules activation_layers() { return kRules; }

}  // namespace thaw::core::keras
