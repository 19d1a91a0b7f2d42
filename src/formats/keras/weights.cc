#include "formats/keras/weights.h"

#include <cctype>
#include <ranges>

#include "base/text.h"
#include "formats/common/words.h"
#include "formats/keras/network.h"

namespace thaw::core::keras {
namespace {

std::string below(const std::string& group, std::string_view name, char separator = '/') {
  return group.empty() ? std::string(name) : fmt::format("{}{}{}", group, separator, name);
}

// "conv2d_transpose" for "Conv2DTranspose", and "re_lu" for "ReLU".
std::string snake_case(std::string_view name) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_upper = name[i] >= 'A' && name[i] <= 'Z';
    if (is_upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) result += '_';
    result += static_cast<char>(std::tolower(static_cast<unsigned char>(name[i])));
  }
  return result;
}

// Keras splits a list that is too long for one attribute into NAME0, NAME1 and so on.
Strings listed_names(const Hdf5File& file, const std::string& group, const std::string& attribute) {
  Strings names = file.texts(group, attribute);
  for (int i = 0; file.has_attribute(group, attribute + std::to_string(i)); ++i)
    std::ranges::move(file.texts(group, attribute + std::to_string(i)), std::back_inserter(names));
  return names;
}

// One of the innermost layers of a model.
struct Leaf : WeightCount {
  std::string name;
};

void collect_leaves(const Config& spec, const Origin& origin, bool is_trainable, std::vector<Leaf>& leaves) {
  const Config config = spec["config"];
  is_trainable = is_trainable && config["trainable"].flag(true);
  if (is_model(spec)) {
    for (const Config& layer : layers_of(spec)) collect_leaves(layer, origin, is_trainable, leaves);
  } else if (class_of(spec) == "TimeDistributed") {
    collect_leaves(config["layer"], origin, is_trainable, leaves);
    if (!is_model(config["layer"]) && !leaves.empty()) leaves.back().name = name_of(spec);
  } else {
    WeightCount count = count_weights(spec, origin);
    if (const Config activation = config["activation"]; activation["config"].is_object())
      count.trainable += count_weights(activation, origin).trainable;
    leaves.push_back({is_trainable ? count : WeightCount{0, count.trainable + count.fixed}, name_of(spec)});
  }
}

std::vector<Leaf> leaves_of(const Config& spec, const Origin& origin) {
  std::vector<Leaf> leaves;
  collect_leaves(spec, origin, true, leaves);
  return leaves;
}

size_t total(const std::vector<Leaf>& counts) {
  size_t sum = 0;
  for (const WeightCount& count : counts) sum += count.trainable + count.fixed;
  return sum;
}

// `datasets` layer by layer, given that all the trainable ones come first.
Strings by_layer(const Strings& datasets, const std::vector<Leaf>& counts) {
  auto trainable = datasets.begin();
  auto fixed = datasets.end();
  for (const WeightCount& count : counts) fixed -= count.fixed;
  Strings sorted;
  for (const WeightCount& count : counts) {
    sorted.insert(sorted.end(), trainable, trainable + count.trainable);
    sorted.insert(sorted.end(), fixed, fixed + count.fixed);
    trainable += count.trainable;
    fixed += count.fixed;
  }
  return sorted;
}

// `datasets` layer by layer, if each is named after a layer and every layer gets its number of them.
std::optional<Strings> by_name(const Strings& datasets, const std::string& group,
                               const std::vector<Leaf>& leaves) {
  std::map<std::string_view, Strings> owned;
  for (const Leaf& leaf : leaves) {
    if (leaf.trainable + leaf.fixed > 0) owned[leaf.name];
  }
  for (const std::string& dataset : datasets) {
    auto owner = owned.end();
    for (const auto part : std::views::split(std::string_view(dataset).substr(group.size()), '/')) {
      if (const auto found = owned.find({part.begin(), part.end()}); found != owned.end()) owner = found;
    }
    if (owner == owned.end()) return std::nullopt;
    owner->second.push_back(dataset);
  }
  Strings sorted;
  for (const Leaf& leaf : leaves) {
    if (leaf.trainable + leaf.fixed == 0) continue;
    const Strings& own = owned[leaf.name];
    if (std::ssize(own) != leaf.trainable + leaf.fixed) return std::nullopt;
    sorted.insert(sorted.end(), own.begin(), own.end());
  }
  return sorted;
}

// How often neighbouring weights of one layer are named after different layers.
int count_misfits(const Strings& datasets, const std::vector<Leaf>& counts) {
  const auto owner = [&](size_t i) { return datasets[i].substr(0, datasets[i].rfind('/')); };
  int misfits = 0;
  size_t first = 0;
  for (const WeightCount& count : counts) {
    const size_t end = first + count.trainable + count.fixed;
    for (size_t i = first + 1; i < end; ++i) misfits += owner(i) != owner(i - 1) ? 1 : 0;
    first = end;
  }
  return misfits;
}

}  // namespace

const Tensor& WeightFile::tensor(const std::string& path) {
  Tensor& tensor = tensors_[path];
  if (!tensor) tensor = hdf5.dataset(path);
  return tensor;
}

Weights Weights::of_model(WeightFile* file) {
  Weights weights;
  weights.file_ = file;
  if (!file) {
    weights.problem_ = "this file has no weights; name their file with --weights";
    return weights;
  }
  const Hdf5File& hdf5 = file->hdf5;
  weights.group_ = hdf5.has("model_weights") ? "model_weights" : "";
  if (hdf5.has_attribute(weights.group_, "layer_names") ||
      hdf5.has_attribute(weights.group_, "layer_names0")) {
    weights.layout_ = Layout::lists;
    return weights;
  }
  require(hdf5.has("vars") || hdf5.has("layers"), "the HDF5 file holds no weights that Keras saved");
  if (!hdf5.has("layers") && !hdf5.has("_layer_checkpoint_dependencies")) weights.separator_ = '\\';
  return weights.in_tree("");
}

Tensor Weights::next(std::string_view role, const Shape& shape) {
  require(problem_.empty(), "{}", problem_);
  require(left() > 0, "its weight {} is not in the file; give the weights that were saved from this model",
          quote(role));
  const std::string& path = datasets_[read_++];
  const Tensor& tensor = file_->tensor(path);
  if (!compatible(tensor.shape(), shape)) {
    fail(
        "its weight {} should have the shape {}, but {} has {}; give the weights that were saved from this "
        "model",
        quote(role), shape, quote(path), tensor.shape());
  }
  return tensor;
}

std::string Weights::child(std::string_view name) const {
  std::string path(name);
  std::ranges::replace(path, '/', separator_);
  return below(group_, path, separator_);
}

Weights Weights::in_list(Strings datasets) const {
  Weights weights;
  weights.file_ = file_;
  weights.datasets_ = std::move(datasets);
  weights.problem_ = problem_;
  return weights;
}

Weights Weights::in_tree(std::string group) const {
  Weights weights = in_list({});
  weights.layout_ = Layout::tree;
  weights.separator_ = separator_;
  weights.group_ = std::move(group);
  for (;;) {
    std::string path = below(weights.group_, fmt::format("vars/{}", weights.datasets_.size()));
    if (!file_->hdf5.has(path)) break;
    weights.datasets_.push_back(std::move(path));
  }
  // The one weight that is stored by name, that of the lookup layers.
  if (std::string path = below(weights.group_, "vars/idf_weights"); file_->hdf5.has(path))
    weights.datasets_.push_back(std::move(path));
  return weights;
}

Weights Weights::part(std::string_view attributes) const {
  const std::vector<std::string_view> names = words(attributes);
  const auto found =
      std::ranges::find_if(names, [&](std::string_view name) { return file_->hdf5.has(child(name)); });
  return in_tree(child(found == names.end() ? names.at(0) : *found));
}

std::vector<Weights> Weights::divide(const std::vector<Config>& layers, const Origin& origin) {
  if (layout_ == Layout::tree) return divide_tree(layers, origin);
  if (layout_ == Layout::lists) return divide_lists(layers, origin);
  std::vector<Weights> parts;
  for (const Config& layer : layers) {
    const auto first = datasets_.begin() + static_cast<ptrdiff_t>(read_);
    read_ += std::min(left(), total(leaves_of(layer, origin)));
    parts.push_back(in_list({first, datasets_.begin() + static_cast<ptrdiff_t>(read_)}));
  }
  return parts;
}

std::vector<Weights> Weights::divide_tree(const std::vector<Config>& layers, const Origin& origin) const {
  std::map<std::string, int> counts;
  std::map<std::string, int> early_counts;
  std::vector<Weights> parts;
  for (const Config& layer : layers) {
    if (is_operation(layer, origin)) {
      parts.push_back(in_list({}));
      continue;
    }
    const std::string type = snake_case(class_of(layer));
    const auto numbered = [&](std::string_view list, int number) {
      return child(number > 0 ? fmt::format("{}/{}_{}", list, type, number)
                              : fmt::format("{}/{}", list, type));
    };
    const std::string group = numbered("layers", counts[type]++);
    // Early versions have another list, in which each layer that has weights counts twice.
    const std::string early_group = numbered("_layer_checkpoint_dependencies", early_counts[type]);
    early_counts[type] += total(leaves_of(layer, origin)) > 0 ? 2 : 1;
    parts.push_back(stored_or_shared(file_->hdf5.has(early_group) ? early_group : group, layer));
    // Dividing a model notes its layers, which later ones of this model may be.
    if (is_model(layer)) parts.back().divide_tree(layers_of(layer), origin);
  }
  return parts;
}

Weights Weights::stored_or_shared(const std::string& group, const Config& layer) const {
  std::set<std::string>& namesakes = file_->stored_layers[{class_of(layer), name_of(layer)}];
  if (file_->hdf5.has(group)) {
    namesakes.insert(group);
  } else if (namesakes.size() == 1) {
    return in_tree(*namesakes.begin());
  }
  Weights weights = in_tree(group);
  if (namesakes.size() > 1 && !namesakes.contains(group))
    weights.problem_ =
        "it shares its weights with one of several layers of its name; give the layers different names";
  return weights;
}

// Keras pairs layers with lists by order, passing over those without weights. Names are surer where they
// agree.
std::vector<Weights> Weights::divide_lists(const std::vector<Config>& layers, const Origin& origin) const {
  Strings stored = listed_names(file_->hdf5, group_, "layer_names");
  std::erase_if(stored, [&](const std::string& name) {
    return listed_names(file_->hdf5, below(group_, name), "weight_names").empty();
  });
  std::set<std::string> names;
  for (const Config& layer : layers) names.insert(name_of(layer));
  const auto has_weights = [&](const Config& layer) { return total(leaves_of(layer, origin)) > 0; };
  const bool names_agree =
      std::ranges::all_of(stored, [&](const std::string& name) { return names.contains(name); });
  const std::set<std::string> stored_names(stored.begin(), stored.end());
  Weights none = in_list({});
  const int64_t wanted = std::ranges::count_if(layers, has_weights);
  if (!names_agree && wanted != std::ssize(stored)) {
    none.problem_ = fmt::format(
        "the model has {} layers with weights, but the file has weights for {}; give the weights that were "
        "saved from this model",
        wanted, stored.size());
  }
  std::vector<Weights> parts(layers.size(), none);
  for (size_t i = 0, next = 0; i < layers.size() && none.problem_.empty(); ++i) {
    if (names_agree ? stored_names.contains(name_of(layers[i])) : has_weights(layers[i]))
      parts[i] = sorted_list(names_agree ? name_of(layers[i]) : stored[next++], layers[i], origin);
  }
  return parts;
}

Weights Weights::sorted_list(const std::string& name, const Config& layer, const Origin& origin) const {
  const std::string group = below(group_, name);
  Strings datasets = listed_names(file_->hdf5, group, "weight_names");
  for (std::string& dataset : datasets) dataset = below(group, dataset);
  const std::vector<Leaf> counts = leaves_of(layer, origin);
  if (counts.size() <= 1) return in_list(datasets);
  // Names are surer than order: a shared layer is listed once, and Keras 2 does not save that a model is
  // frozen.
  if (const std::optional<Strings> named = by_name(datasets, group, counts)) return in_list(*named);
  if (total(counts) != datasets.size()) {
    Weights none = in_list({});
    none.problem_ = fmt::format(
        "the layers of {} should have {} weights, but the file has {} for them; save the model as .keras",
        quote(name), total(counts), datasets.size());
    return none;
  }
  // Most versions put the trainable weights first, and a few go layer by layer.
  const Strings sorted = by_layer(datasets, counts);
  return in_list(count_misfits(datasets, counts) < count_misfits(sorted, counts) ? datasets : sorted);
}

}  // namespace thaw::core::keras
