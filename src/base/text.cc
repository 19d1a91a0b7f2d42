#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

namespace thaw::core {
namespace {

constexpr size_t kMostSuggestions = 3;
constexpr size_t kLongestCompared = 256;  // the distance is quadratic in the length

std::string comparable(std::string_view name) {
  std::string lower(name.substr(name.size() - std::min(name.size(), kLongestCompared)));
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (c != b[j]);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

// People leave out scopes as often as they mistype, so a name that is a part of the candidate is near too.
size_t distance(const std::string& typed, const std::string& candidate) {
  const size_t edits = edit_distance(typed, candidate);
  return candidate.find(typed) == std::string::npos ? 8 * edits : std::min<size_t>(edits, 15);
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string escaped = fmt::format("{:?}", text);
  return escaped.substr(1, escaped.size() - 2);
}

std::string quote(std::string_view text) { return fmt::format("'{}'", printable(text)); }

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string join(std::span<const int64_t> numbers, std::string_view separator) {
  return fmt::format("{}", fmt::join(numbers, separator));
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  if (candidates.empty()) return "there are none";
  const std::string typed = comparable(name);
  std::vector<std::pair<size_t, size_t>> ranked;  // distance, index
  ranked.reserve(candidates.size());
  for (size_t i = 0; i < candidates.size(); ++i)
    ranked.emplace_back(distance(typed, comparable(candidates[i])), i);
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMostSuggestions));
  std::vector<std::string> nearest;
  nearest.reserve(ranked.size());
  for (const auto& entry : ranked) nearest.push_back(quote(candidates[entry.second]));
  return fmt::format("did you mean {}?", join(nearest, " or "));
}

}  // namespace thaw::core
