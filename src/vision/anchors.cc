#include "vision/anchors.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

constexpr size_t kLargestFile = size_t{1} << 20;
constexpr size_t kMostValues = 256;

// A comma counts only before a blank, since "0,5" may mean a half.
std::vector<double> parse_values(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = trimmed(text.substr(1, text.size() - 2));
  std::vector<double> values;
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find_first_of(" \t"));
    text = trimmed(text.substr(word.size()));
    if (word.ends_with(',')) word.remove_suffix(1);
    double value = 0;
    const char* end = word.data() + word.size();
    require(std::from_chars(word.data(), end, value).ptr == end && value > 0 && std::isfinite(value),
            "{} is not a positive number; write numbers such as 0.5, with spaces between them", quote(word));
    values.push_back(value);
  }
  require(!values.empty() && values.size() <= kMostValues, "a setting takes 1 to {} numbers", kMostValues);
  return values;
}

// Without their comments, and in lower case.
std::vector<std::pair<size_t, std::string>> lines_of_section(std::string_view text,
                                                             std::string_view section) {
  std::vector<std::pair<size_t, std::string>> lines;
  bool is_inside = false;
  for (const Line& line : split_lines(text)) {
    std::string content = lowered(trimmed(line.text.substr(0, line.text.find_first_of("#;"))));
    if (content.starts_with('[') && content.ends_with(']')) {
      is_inside = trimmed(std::string_view(content).substr(1, content.size() - 2)) == section;
    } else if (is_inside && !content.empty()) {
      lines.emplace_back(line.number, std::move(content));
    }
  }
  require(!lines.empty(), "it has no section [{}] with sizes, strides, ratios and scales", section);
  return lines;
}

}  // namespace

AnchorSettings parse_anchor_settings(std::string_view bytes) {
  require(bytes.size() <= kLargestFile, "it is larger than the {} MB that an anchor file may be",
          kLargestFile >> 20);
  AnchorSettings settings;
  std::map<std::string_view, std::vector<double>*> unset{{"sizes", &settings.sizes},
                                                         {"strides", &settings.strides},
                                                         {"ratios", &settings.ratios},
                                                         {"scales", &settings.scales}};
  for (const auto& line : lines_of_section(decode_text(bytes), "anchor_parameters")) {
    const std::string_view text = line.second;
    const size_t equals = text.find_first_of("=:");
    const auto setting = unset.find(trimmed(text.substr(0, equals)));
    require(
        equals != text.npos && setting != unset.end(),
        "line {}: cannot read {}; give sizes, strides, ratios and scales once each, as `ratios = 0.5 1 2`",
        line.first, quote(text));
    *setting->second = with_context([&] { return fmt::format("line {}", line.first); },
                                    [&] { return parse_values(trimmed(text.substr(equals + 1))); });
    unset.erase(setting);
  }
  if (!unset.empty())
    fail("[anchor_parameters] lacks {}; add the values used in training", unset.begin()->first);
  require(settings.sizes.size() == settings.strides.size(),
          "it has {} sizes and {} strides; give one of each for every level of the pyramid",
          settings.sizes.size(), settings.strides.size());
  return settings;
}

}  // namespace thaw::core
