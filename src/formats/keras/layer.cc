#include "formats/keras/layer.h"

#include <map>

#include "base/convert.h"
#include "base/text.h"
#include "formats/common/words.h"
#include "formats/keras/families.h"
#include "formats/keras/network.h"
#include "formats/keras/weights.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/widen.h"

namespace thaw::core::keras {
namespace {

constexpr std::string_view kMaskingSinceKeras3 = "Normalization Rescaling";

// Names that people often gave to classes of their own, which compute something else.
struct Namesake {
  std::string_view names;
  int major, minor;          // no Keras before this had the class
  std::string_view setting;  // that the real class always saves
};

constexpr Namesake kNamesakes[] = {
    {"LayerNormalization", 1, 0, "epsilon"},
    {"GroupNormalization", 2, 11, "groups"},
    {"UnitNormalization", 2, 9, "axis"},
    {"RMSNormalization", 3, 0, "epsilon"},
    {"SpectralNormalization", 2, 12, "power_iterations"},
    {"Normalization", 2, 2, "axis"},
    {"Attention AdditiveAttention", 2, 2, "use_scale"},
    {"MultiHeadAttention", 2, 4, "key_dim"},
    {"TernaryDense", 3, 0, "units"},
    {"RegressBoxes", 2, 0, "std"},
    {"FilterDetections", 2, 0, "nms"},
};

// An .h5 file does not say where a class came from.
bool is_namesake(const Config& spec, const Origin& origin) {
  if (spec["module"] || is_operation(spec, origin)) return false;
  const std::string type = class_of(spec);
  const Config config = spec["config"];
  return std::ranges::any_of(kNamesakes, [&](const Namesake& real) {
    return is_one_of(type, real.names) && (!origin.is_at_least(real.major, real.minor) ||
                                           std::ranges::count(config.keys(), real.setting) == 0);
  });
}

const LayerRule* find_rule(const Config& spec, const Origin& origin) {
  static const auto rules = [] {
    std::map<std::string, const LayerRule*, std::less<>> table;
    for (const auto family : kFamilies) {
      for (const LayerRule& rule : family()) {
        for (const std::string_view name : words(rule.names)) table.emplace(name, &rule);
      }
    }
    return table;
  }();
  // A user's class may have the name of one of Keras's own; the newer files tell them apart.
  const std::string module = spec["module"].text("");
  const std::string_view package = std::string_view(module).substr(0, module.find('.'));
  const bool is_foreign = module.empty()
                              ? spec["registered_name"] && spec["registered_name"].text() == class_of(spec)
                              : !is_one_of(package, "keras tf_keras tensorflow keras_retinanet keras_resnet");
  if (is_foreign || spec["class_name"].text().find('>') != std::string::npos || is_namesake(spec, origin))
    return nullptr;
  const auto found = rules.find((is_operation(spec, origin) ? "ops." : "") + class_of(spec));
  return found == rules.end() ? nullptr : found->second;
}

// The type that a layer's policy computes in; nothing if it follows the inputs.
std::optional<DType> policy_dtype(const Config& config) {
  const Config setting = config["dtype"];
  if (setting["config"]["mode"].is_text())
    refuse("layers quantised to {} are not supported", quote(setting["config"]["mode"].text()));
  const std::string name = setting.is_text() ? setting.text() : setting["config"]["name"].text("");
  if (name.find("_from_") != std::string::npos)
    refuse("the quantising policy {} is not supported", quote(name));
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    if (name == to_string(dtype) || name == fmt::format("mixed_{}", dtype)) return dtype;
  }
  return std::nullopt;
}

void collect_tensors(const Config& argument, const Maskeds& all, Maskeds& found) {
  if (argument.is_reference()) return found.push_back(all.at(argument.integer()));
  std::vector<std::pair<std::string, size_t>> order(argument.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = {argument.is_object() ? argument.keys()[i] : "", i};
  std::ranges::sort(order);
  for (const auto& item : order) collect_tensors(argument.at(item.second), all, found);
}

// The file's name for the first argument, where it was passed by keyword.
Config first_argument(const Arguments& arguments) {
  if (arguments.positional.size() > 0) return arguments.positional.at(0);
  return arguments.keywords["inputs sequences query x x1"];
}

}  // namespace

std::string class_of(const Config& spec) {
  const std::string name = spec["class_name"].text();
  return name.substr(name.rfind('>') + 1);
}

bool is_built_in(const Config& spec, const Origin& origin) {
  return is_model(spec) || find_rule(spec, origin);
}

Arguments Arguments::of(Maskeds inputs) {
  std::vector<Config> references(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) references[i] = Config::of_reference(static_cast<int64_t>(i));
  return {Config::of_list({inputs.size() == 1 ? references[0] : Config::of_list(references)}),
          {},
          std::move(inputs)};
}

Layer::Layer(Builder& builder, const Origin& origin, const Config& spec, std::string path,
             std::shared_ptr<Weights> weights, Arguments arguments)
    : builder(builder),
      origin(origin),
      type(class_of(spec)),
      spec(spec),
      config(spec["config"]),
      path(std::move(path)),
      arguments(std::move(arguments)),
      weights_(std::move(weights)) {
  for (Masked& tensor : this->arguments.tensors) {
    if (origin.unmasked.contains(tensor.value.value())) tensor.mask = {};
  }
  inputs = tensors(first_argument(this->arguments));
  const bool is_given_float = !inputs.empty() && is_float(inputs[0].value.dtype());
  dtype = compute_type(policy_dtype(config).value_or(is_given_float ? inputs[0].value.dtype() : dtype));
}

Maskeds Layer::lower() {
  if (is_model(spec)) return lower_model(*this);
  const LayerRule* rule = find_rule(spec, origin);
  const bool is_op = is_operation(spec, origin);
  if (!rule) {
    refuse(
        "{}; load the model in Keras, and give it to thaw.load in Python or write a SavedModel with "
        "model.export(FOLDER)",
        type == "Lambda" ? "it holds Python code, which Thaw never runs"
        : is_op          ? "this operation is not supported"
                : fmt::format("the code of the class {} is neither in the file nor in Thaw", quote(type)));
  }
  if (!is_op && (rule->traits & kAsGiven) == 0) {
    for (Masked& tensor : arguments.tensors) {
      if (is_float(tensor.value.dtype())) tensor.value = cast(tensor.value, dtype);
    }
    inputs = tensors(first_argument(arguments));
  }
  const Maskeds given_masks = tensors(argument(-1, "mask"));
  if (!is_op && count() == 1 && given_masks.size() == 1)
    inputs[0].mask = cast(given_masks[0].value, DType::boolean);
  const Vals values = rule->lower(*this);
  require(shares_weights_ || weights_left() == 0,
          "the file has {} more weights for it than its settings call for", weights_left());
  const bool keeps_mask =
      (rule->traits & kKeepsMask) != 0 && (origin.major >= 3 || !is_one_of(type, kMaskingSinceKeras3));
  if (keeps_mask && output_masks.empty() && !inputs.empty()) output_masks = {mask()};
  output_masks.resize(values.size());
  const std::optional<DType> policy = is_op && !inputs.empty() ? inputs[0].narrowed : policy_dtype(config);
  Maskeds outputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_widened =
        policy && element_size(*policy) == 2 && values[i].dtype() == DType::float32 && type != "Cast";
    outputs[i] = {values[i], output_masks[i], is_widened ? policy : std::nullopt};
  }
  return outputs;
}

Val Layer::operator[](size_t i) const {
  require(i < inputs.size(), "it needs more than {} inputs", inputs.size());
  return inputs[i].value;
}

Val Layer::floats(size_t i) const { return cast((*this)[i], dtype); }

int Layer::rank(size_t i) const {
  if (!(*this)[i].shape().has_rank()) refuse("it needs to know the rank of its input; give --shape");
  return (*this)[i].shape().rank();
}

Config Layer::argument(int position, std::string_view keyword) const {
  const bool is_positional = position >= 0 && position < std::ssize(arguments.positional.items());
  return is_positional ? arguments.positional.at(position) : arguments.keywords[keyword];
}

Maskeds Layer::tensors(const Config& argument) const {
  Maskeds found;
  collect_tensors(argument, arguments.tensors, found);
  return found;
}

Val Layer::tensor(const Config& argument, std::optional<DType> dtype) const {
  if (!argument) return {};
  const Maskeds found = tensors(argument);
  if (found.empty()) return builder.constant(dtype ? argument.tensor(*dtype) : argument.tensor());
  require(found.size() == 1, "it is given {} tensors where it takes one", found.size());
  return found[0].value;
}

Val Layer::weight(std::string_view role, const Shape& shape) {
  return builder.constant(convert(stored_weight(role, shape), dtype));
}

Tensor Layer::stored_weight(std::string_view role, const Shape& shape) { return weights_->next(role, shape); }

size_t Layer::weights_left() const { return weights_->left(); }

Val Layer::add_bias(Val x, int64_t size) {
  return config["use_bias bias"].flag(true) ? x + weight("bias", {size}) : x;
}

Layer Layer::part(std::string_view attribute, const Config& spec, Arguments arguments) const {
  const bool is_tree = weights_->is_tree();
  Layer inner(builder, origin, spec ? spec : this->spec, fmt::format("{}/{}", path, words(attribute).at(0)),
              is_tree ? std::make_shared<Weights>(weights_->part(attribute)) : weights_,
              std::move(arguments));
  inner.shares_weights_ = !is_tree;
  if (inner.inputs.empty()) inner.dtype = dtype;
  return inner;
}

std::optional<std::string> Layer::asset(std::string_view file) const {
  if (!origin.read_asset || !weights_->is_tree()) return std::nullopt;
  return origin.read_asset(fmt::format("{}/{}", weights_->group(), file));
}

bool Layer::is_channels_first() const {
  const std::string format = config["data_format dim_ordering"].text("channels_last");
  require(is_one_of(format, "channels_first channels_last th tf"), "{} is not a data format", quote(format));
  return format == "channels_first" || format == "th";
}

Val Layer::enter(Val x) const {
  if (!is_channels_first()) return x;
  if (!x.shape().has_rank()) refuse("it needs to know the rank of its input; give --shape");
  return to_channels_last(x, x.shape().rank());
}

Val Layer::leave(Val x) const { return is_channels_first() ? to_channels_first(x, x.shape().rank()) : x; }

}  // namespace thaw::core::keras
