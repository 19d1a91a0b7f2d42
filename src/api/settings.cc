#include "api/settings.h"

#include <fmt/format.h>

#include <charconv>

#include "base/text.h"

namespace thaw::core {
namespace {

std::string adopt(PlanSettings& settings, const std::string& name, const std::string& given) {
  if (!given.empty()) settings[name] = given;
  return setting(settings, name);
}

std::vector<float> adopt(PlanSettings& settings, const std::string& name, const std::vector<float>& given) {
  const std::string text = adopt(settings, name, fmt::format("{}", fmt::join(given, ",")));
  std::vector<float> numbers;
  for (size_t start = 0; start < text.size();) {
    const size_t stop = std::min(text.find(',', start), text.size());
    const auto [end, error] = std::from_chars(&text[start], &text[stop], numbers.emplace_back());
    require(error == std::errc() && end == &text[stop], "the plan's --{} is not numbers: {}", name,
            quote(text));
    start = stop + 1;
  }
  return numbers;
}

}  // namespace

std::string setting(const PlanSettings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

DetectionOptions adopt_options(PlanSettings& settings, const DetectionOptions& given) {
  if (!given.anchors.empty()) settings["anchors"] = MappedFile::open(given.anchors)->bytes();
  const bool has_stored_anchors = given.anchors.empty() && settings.contains("anchors");
  return {adopt(settings, "detections", given.form), has_stored_anchors ? "its anchors" : given.anchors,
          setting(settings, "anchors")};
}

PictureOptions adopt_options(PlanSettings& settings, const PictureOptions& given) {
  const RecipeOptions& recipe = given.recipe;
  // These override parts of the stored recipe, not of another.
  if (!recipe.preprocess.empty()) {
    for (const char* part : {"channels", "mean", "std"}) settings.erase(part);
  }
  PictureOptions options{
      {adopt(settings, "preprocess", recipe.preprocess), adopt(settings, "channels", recipe.channels),
       adopt(settings, "mean", recipe.mean), adopt(settings, "std", recipe.deviation)},
      adopt(settings, "resize", given.resize),
      adopt(settings, "orientation", given.orientation)};
  options.is_stored = given.is_stored || (given.empty() && !options.empty());
  return options;
}

}  // namespace thaw::core
