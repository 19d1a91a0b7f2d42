#include "tools/mo/lists.h"

#include <cmath>

#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/common/options.h"

namespace thaw::core::mo {
namespace {

constexpr std::string_view kOpening = "[({";
constexpr std::string_view kClosing = "])}";

Item parse_item(const std::string_view typed) {
  Item item;
  const size_t arrow = typed.find("->");
  if (arrow != typed.npos) item.value = trimmed(typed.substr(arrow + 2));
  std::string_view rest = trimmed(typed.substr(0, arrow));
  const size_t name_length = std::min(rest.find_first_of(kOpening), rest.size());
  item.name = trimmed(rest.substr(0, name_length));
  rest.remove_prefix(name_length);
  while (!rest.empty()) {
    const size_t kind = kOpening.find(rest[0]);
    const size_t end = kind == rest.npos ? rest.npos : rest.find(kClosing[kind]);
    const bool is_type = rest[0] == '{';
    require(end != rest.npos && (is_type ? item.type.empty() : !item.numbers),
            "cannot read {}; write it as in name[1,480,640,3]", quote(typed));
    (is_type ? item.type : item.numbers.emplace()) = trimmed(rest.substr(1, end - 1));
    rest = trimmed(rest.substr(end + 1));
  }
  return item;
}

}  // namespace

std::vector<Item> parse_items(std::string_view text) {
  std::vector<Item> items;
  int64_t depth = 0;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == ',' && depth == 0)) {
      const std::string_view part = trimmed(text.substr(start, i - start));
      if (!part.empty()) items.push_back(parse_item(part));
      start = i + 1;
    } else {
      depth += std::ranges::count(kOpening, text[i]) - std::ranges::count(kClosing, text[i]);
    }
  }
  return items;
}

std::vector<Item> parse_tuples(std::string_view text) {
  if (text.empty()) return {};
  if (text.find_first_of("[]()") == text.npos) return {{.numbers = std::string(text)}};
  std::vector<Item> items = parse_items(text);
  for (const Item& item : items) {
    require(item.numbers && item.type.empty() && !item.value,
            "cannot read {}; put the numbers for each input in brackets", quote(text));
  }
  return items;
}

Shape parse_shape(std::string_view numbers) {
  if (numbers.empty()) return {};
  if (numbers.find("..") != numbers.npos) refuse("bounds on a dimension are not supported; give -1");
  std::string plain;
  for (const char c : numbers) plain += c == '?' ? std::string("-1") : std::string(1, c);
  return Shape(parse_value(plain, {DType::int64, {kUnknown}}).to_ints());
}

std::vector<float> parse_floats(const std::string& numbers) {
  Tensor parsed = parse_value(numbers, {DType::float32, {kUnknown}});
  const auto values = parsed.elements<float>();
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "the numbers must be finite");
  return {values.begin(), values.end()};
}

}  // namespace thaw::core::mo
