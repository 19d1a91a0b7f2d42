#include <fmt/format.h>

#include <cmath>

#include "vision/mistakes.h"

namespace thaw::core {
namespace {

// In levels of 0 to 255: enough for rounding to bytes and for a mean that is given to fewer digits.
constexpr double kLevelsAllowed = 1.5;
constexpr double kSlopeAllowed = 0.04;

// A recipe as slope * sample + offset.
struct Mapping {
  std::array<double, 3> slope;
  std::array<double, 3> offset;

  static Mapping of(const Recipe& recipe) {
    Mapping mapping{};
    for (int i = 0; i < 3; ++i) {
      mapping.slope[i] = 1.0 / recipe.divisor / recipe.deviation[i];
      mapping.offset[i] = recipe.apply(0, i);
    }
    return mapping;
  }
  static Mapping of(const std::string& name) { return of(choose_recipe({name}, DType::float32, 3)); }

  Mapping reversed() const { return {{slope[2], slope[1], slope[0]}, {offset[2], offset[1], offset[0]}}; }
  Mapping with_offset(const std::array<double, 3>& other) const { return {slope, other}; }
  Mapping scaled(double factor) const {
    return {{slope[0] * factor, slope[1] * factor, slope[2] * factor}, offset};
  }
  bool has_mean() const { return offset != std::array<double, 3>{}; }
};

std::string listed(std::span<const double> values) {
  const auto [least, most] = std::ranges::minmax(values);
  return most - least <= 1e-3 * std::abs(most) ? fmt::format("{:.4g}", values[0])
                                               : fmt::format("[{:.4g}]", fmt::join(values, ", "));
}

class ValueJudge {
 public:
  ValueJudge(const Recipe& recipe, const Alignment& found, int64_t channels, bool is_swapped)
      : recipe_(recipe),
        fits_(found.channels.data(), channels),
        wanted_(Mapping::of(recipe)),
        is_swapped_(is_swapped) {}

  std::vector<Mistake> run() const {
    // Channels that were swapped last have taken their means with them.
    if (follows(wanted_) || (is_swapped_ && follows(wanted_.reversed()))) return {};
    if (follows(wanted_.reversed())) {
      return {{"mean", "The channels' means are in the opposite order.", "Use " + formula() + "."}};
    }
    for (const std::string name : {"tf", "caffe", "torch"}) {
      if (!follows(Mapping::of(name)) && !follows(Mapping::of(name).reversed())) continue;
      return {{"recipe",
               fmt::format("Wrong recipe: the values follow {} ({}), and the model takes {}.", name,
                           range_of(Mapping::of(name)), range_of(wanted_)),
               fmt::format("Use the recipe {}.", to_string(recipe_))}};
    }
    std::vector<Mistake> mistakes;
    const Mapping scaled = nearest_scale();
    if (!has_slopes(wanted_) && !has_slopes(wanted_.reversed())) mistakes.push_back(scale_mistake(scaled));
    if (const std::optional<Mistake> mistake = mean_mistake(scaled)) mistakes.push_back(*mistake);
    return mistakes;
  }

 private:
  // A channel that hardly varies has no slope to speak of.
  bool has_slopes(const Mapping& mapping) const {
    for (size_t i = 0; i < fits_.size(); ++i) {
      const double error = std::abs(fits_[i].slope / mapping.slope[i] - 1);
      if (fits_[i].deviation > 0.5 && error > kSlopeAllowed + 0.25 / fits_[i].deviation) return false;
    }
    return true;
  }

  // What the array has on top of the mapping, at the picture's mean.
  double excess(const Mapping& mapping, size_t i) const {
    return (fits_[i].slope - mapping.slope[i]) * fits_[i].mean + fits_[i].offset - mapping.offset[i];
  }

  bool follows(const Mapping& mapping) const {
    for (size_t i = 0; i < fits_.size(); ++i) {
      if (std::abs(excess(mapping, i) / mapping.slope[i]) > kLevelsAllowed) return false;
    }
    return has_slopes(mapping);
  }

  // The slopes of the array without an offset; those of a usual mistake, if one fits.
  Mapping nearest_scale() const {
    for (const Mapping& usual : {wanted_, wanted_.reversed(), Mapping::of("raw"), Mapping::of("unit"),
                                 Mapping::of("tf"), wanted_.scaled(1 / 255.0), wanted_.scaled(255)}) {
      if (has_slopes(usual)) return usual.with_offset({});
    }
    Mapping measured = wanted_.with_offset({});
    for (size_t i = 0; i < 3; ++i) measured.slope[i] = fits_[i % fits_.size()].slope;
    return measured;
  }

  std::string formula() const {
    const std::string text = to_string(recipe_);
    return text.substr(text.find(": ") + 2);
  }

  static std::string range_of(const Mapping& mapping) {
    double least = INFINITY;
    double most = -INFINITY;
    for (size_t i = 0; i < 3; ++i) {
      least = std::min(least, mapping.offset[i]);
      most = std::max(most, mapping.offset[i] + 255 * mapping.slope[i]);
    }
    return fmt::format("{:.3g} to {:.3g}", least + 0.0, most);
  }

  Mistake scale_mistake(const Mapping& scaled) const {
    const bool wants_bytes = wanted_.slope == Mapping::of("raw").slope;
    const std::string wanted = wants_bytes ? "0 to 255" : range_of(wanted_);
    const std::string what = fmt::format(
        "Wrong scale: the pixels are on a scale of {}, and the model takes {}.", range_of(scaled), wanted);
    if (wants_bytes && has_slopes(Mapping::of("unit"))) return {"scale", what, "Do not divide by 255."};
    if (wants_bytes) return {"scale", what, "Do not scale the pixels."};
    const std::array divisors{1 / wanted_.slope[0], 1 / wanted_.slope[1], 1 / wanted_.slope[2]};
    return {"scale", what,
            fmt::format("Divide the pixels of 0 to 255 by {}{}, and by nothing else.", listed(divisors),
                        wanted_.has_mean() ? " once the mean is subtracted" : "")};
  }

  std::optional<Mistake> mean_mistake(const Mapping& scaled) const {
    // The right mean may have been subtracted before or after the wrong scaling.
    std::array<double, 3> means{};
    std::array<double, 3> before{};
    for (size_t i = 0; i < 3; ++i) {
      means[i] = -wanted_.offset[i] / wanted_.slope[i] + 0.0;
      before[i] = -means[i] * scaled.slope[i];
    }
    const bool is_left_out = wanted_.has_mean() && follows(scaled);
    for (const Mapping& right : {scaled.with_offset(before), scaled.with_offset(wanted_.offset)}) {
      const Mapping swapped = scaled.with_offset(right.reversed().offset);
      if (!is_left_out && (follows(right) || (is_swapped_ && follows(swapped)))) return std::nullopt;
    }
    const std::string wanted = listed(std::span(means).first(fits_.size()));
    const std::string order = fits_.size() == 1 || !wanted.starts_with('[') ? ""
                              : recipe_.is_bgr                              ? " (B, G, R)"
                                                                            : " (R, G, B)";
    const std::string fix = wanted_.has_mean()
                                ? fmt::format("Subtract {}{} from the pixels of 0 to 255.", wanted, order)
                                : "Subtract nothing.";
    if (is_left_out) return Mistake{"mean", "The mean is not subtracted.", fix};
    std::vector<double> taken;
    for (size_t i = 0; i < fits_.size(); ++i)
      taken.push_back(std::round(-excess(scaled, i) / scaled.slope[i]) + 0.0);
    return Mistake{
        "mean", fmt::format("Wrong mean: about {} is subtracted from the pixels of 0 to 255.", listed(taken)),
        fix};
  }

  const Recipe& recipe_;
  std::span<const ChannelFit> fits_;
  Mapping wanted_;
  bool is_swapped_;
};

}  // namespace

std::vector<Mistake> find_value_mistakes(const Recipe& recipe, const Alignment& found, int64_t channels,
                                         bool is_swapped) {
  return ValueJudge(recipe, found, channels, is_swapped).run();
}

}  // namespace thaw::core
