#include "vision/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace thaw::core {
namespace {

using PerChannel = std::array<float, 3>;

constexpr std::string_view kChoices =
    "tf (-1 to 1), caffe (BGR, less ImageNet's mean), torch (ImageNet's mean and deviation), unit (0 to 1) "
    "or "
    "raw (0 to 255)";

Recipe named_recipe(const std::string& name) {
  if (name == "caffe") return {name, true, 1, {103.939F, 116.779F, 123.68F}};
  if (name == "tf") return {name, false, 1, {127.5F, 127.5F, 127.5F}, {127.5F, 127.5F, 127.5F}};
  if (name == "torch") return {name, false, 255, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};
  if (name == "unit") return {name, false, 255};
  require(name == "raw", "there is no recipe {}; --preprocess takes {}", quote(name), kChoices);
  return {name};
}

void override_with(const std::vector<float>& given, std::string_view option, PerChannel& values) {
  if (given.empty()) return;
  require(given.size() == 1 || given.size() == values.size(),
          "{} takes one number, or one for each of three channels, not {}", option, given.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = given[i % given.size()];
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "{} takes finite numbers", option);
}

bool all_equal(const PerChannel& values, float value) { return std::ranges::count(values, value) == 3; }
bool is_uniform(const PerChannel& values) { return all_equal(values, values[0]); }

std::string describe(const PerChannel& values) {
  return is_uniform(values) ? fmt::format("{}", values[0]) : fmt::format("[{}]", fmt::join(values, ", "));
}

}  // namespace

Recipe choose_recipe(const RecipeOptions& options, DType dtype, int channels) {
  require(!is_float(dtype) || options.sets_range(),
          "the model does not record how its pictures were prepared in training; say so with --preprocess {}",
          kChoices);
  Recipe recipe = named_recipe(options.preprocess.empty() ? "raw" : options.preprocess);
  recipe.channels = channels;
  if (!options.channels.empty()) {
    require(options.channels == "rgb" || options.channels == "bgr", "--channels takes rgb or bgr, not {}",
            quote(options.channels));
    recipe.is_bgr = options.channels == "bgr";
  }
  override_with(options.mean, "--mean", recipe.mean);
  override_with(options.deviation, "--std", recipe.deviation);
  require(std::ranges::count(recipe.deviation, 0.0F) == 0,
          "--std cannot be 0, as the pixels are divided by it");
  require(
      channels == 3 || (is_uniform(recipe.mean) && is_uniform(recipe.deviation)),
      "the model takes grey pictures, and this recipe is for three colours; give one --mean and one --std");
  require(
      is_float(dtype) || (recipe.divisor == 1 && all_equal(recipe.mean, 0) && all_equal(recipe.deviation, 1)),
      "the model takes {} pixels from 0 to 255 as they are; leave out --preprocess, --mean and --std", dtype);
  return recipe;
}

std::string to_string(const Recipe& recipe) {
  std::string formula = recipe.divisor == 1 ? "x" : fmt::format("x / {}", recipe.divisor);
  if (!all_equal(recipe.mean, 0)) formula = fmt::format("({} - {})", formula, describe(recipe.mean));
  if (!all_equal(recipe.deviation, 1)) formula += " / " + describe(recipe.deviation);
  const std::string_view colours = recipe.is_bgr ? "BGR" : "RGB";
  return fmt::format("{}: {}, {}", recipe.name, recipe.channels == 1 ? "grey" : colours,
                     formula == "x" ? "0 to 255" : formula);
}

}  // namespace thaw::core
