#include "vision/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "codecs/label_map.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

constexpr size_t kLargestFile = size_t{16} << 20;
constexpr int64_t kImageNetClasses = 1000;

// Tables also write 3 as 3.0.
std::optional<int64_t> class_number(std::string_view text) {
  double number = -1;
  const char* end = text.data() + text.size();
  const bool is_number = std::from_chars(text.data(), end, number).ptr == end;
  if (!is_number || number != std::trunc(number) || number < 0 || number > INT32_MAX) return std::nullopt;
  return static_cast<int64_t>(number);
}

void add_name(Labels& labels, int64_t number, std::string_view name) {
  const auto [entry, is_new] = labels.names.emplace(number, name);
  if (!is_new && entry->second != name) {
    fail("class {} is named both {} and {}; keep one", number, quote(entry->second), quote(name));
  }
}

// Keras's imagenet_class_index.json has ["n01440764", "tench"] for a name.
std::string_view json_name(const nlohmann::json& value) {
  const nlohmann::json& name = value.is_array() && !value.empty() ? value.back() : value;
  require(name.is_string(), "the name of a class must be a string, not a JSON {}", name.type_name());
  return trimmed(name.get_ref<const std::string&>());
}

Labels from_json(std::string_view text) {
  nlohmann::json document;
  try {
    document = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    fail("it is not valid JSON: {}", printable(error.what()));
  }
  Labels labels{.is_numbered = document.is_object()};
  for (const auto& [key, value] : document.items()) {
    if (labels.is_numbered && value.is_number_unsigned()) {
      add_name(labels, value.get<int64_t>() & INT64_MAX, trimmed(key));
      continue;
    }
    const std::optional<int64_t> number = class_number(trimmed(key));
    require(number.has_value(), "neither the key {} nor its value is the number of a class", quote(key));
    add_name(labels, *number, json_name(value));
  }
  return labels;
}

// A field without CSV's quotes.
std::string unquoted(std::string_view field) {
  field = trimmed(field);
  if (field.size() < 2 || !field.starts_with('"') || !field.ends_with('"')) return std::string(field);
  std::string text;
  for (size_t i = 1; i + 1 < field.size(); i += field.substr(i).starts_with("\"\"") ? 2 : 1) text += field[i];
  return std::string(trimmed(text));
}

// Whether a field is the title of a column, such as "Class name".
bool is_heading(std::string_view field, std::initializer_list<std::string_view> titles) {
  std::string letters;
  for (const unsigned char c : unquoted(field)) {
    if (c != ' ' && c != '_' && c != '-') letters += static_cast<char>(std::tolower(c));
  }
  return std::ranges::count(titles, letters) > 0;
}

bool is_name_heading(std::string_view field) {
  return is_heading(field, {"name", "names", "label", "labels", "class", "classes", "category", "classname",
                            "classnames", "labelname", "displayname"});
}

bool is_number_heading(std::string_view field) {
  return is_heading(field, {"id", "index", "classid", "labelid"});
}

std::vector<std::string> split_fields(std::string_view line, char separator) {
  std::vector<std::string> fields;
  size_t start = 0;
  bool is_quoted = false;
  for (size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') is_quoted = !is_quoted;
    if (i == line.size() || (line[i] == separator && !is_quoted)) {
      fields.push_back(unquoted(line.substr(start, i - start)));
      start = i + 1;
    }
  }
  return fields;
}

// One way in which a line may hold both a name and a number.
struct TableForm {
  struct Row {
    std::string name;
    std::string number;
  };

  char separator;
  bool is_number_first = false;
  // Of the name and the number, in a table with other columns too.
  std::optional<std::pair<size_t, size_t>> columns;

  Row split(std::string_view line) const { return columns ? pick_columns(line) : split_in_two(line); }

  Row pick_columns(std::string_view line) const {
    std::vector<std::string> fields = split_fields(line, separator);
    fields.resize(std::max(columns->first, columns->second) + 1);
    return {fields[columns->first], fields[columns->second]};
  }

  // Only the number's separator counts, as names have commas of their own.
  Row split_in_two(std::string_view line) const {
    // Spreadsheets fill rows up with empty fields.
    while (line.ends_with(separator)) line = trimmed(line.substr(0, line.size() - 1));
    const size_t at = is_number_first ? line.find(separator) : line.rfind(separator);
    if (at == line.npos) return {std::string(line)};
    Row row{unquoted(line.substr(0, at)), unquoted(line.substr(at + 1))};
    if (is_number_first) std::swap(row.name, row.number);
    return row;
  }

  // How well the lines fit: the rows with a number, and a header that agrees.
  size_t score(const std::vector<Line>& lines) const {
    return std::ranges::count_if(lines, [&](const Line& line) {
      const Row row = split(line.text);
      return class_number(row.number) || is_number_heading(row.number);
    });
  }
};

// Of two that fit equally well, the earlier is meant.
std::vector<TableForm> possible_forms(std::string_view first_line) {
  std::vector<TableForm> forms;
  for (const char separator : {',', ';', '\t', '|'}) {
    const std::vector<std::string> header = split_fields(first_line, separator);
    const size_t name = std::ranges::find_if(header, is_name_heading) - header.begin();
    const size_t number = std::ranges::find_if(header, is_number_heading) - header.begin();
    if (header.size() > 2 && std::max(name, number) < header.size()) {
      return {{.separator = separator, .columns = std::pair(name, number)}};
    }
    forms.insert(forms.end(), {{separator, false}, {separator, true}});
  }
  forms.insert(forms.end(), {{':', true}, {' ', true}});
  return forms;
}

std::optional<TableForm> find_table_form(const std::vector<Line>& lines) {
  const TableForm best = std::ranges::max(possible_forms(lines[0].text), {},
                                          [&](const TableForm& form) { return form.score(lines); });
  const size_t score = best.score(lines);
  // "1 euro" and "2 euros" are names; "0 cat" and "1 dog" are not.
  const bool fits = best.separator == ' ' ? score == lines.size() && lines[0].text.starts_with("0 ")
                                          : 2 * score >= lines.size();
  return fits ? std::optional(best) : std::nullopt;
}

Labels from_table(const std::vector<Line>& lines, const TableForm& form) {
  Labels labels{.is_numbered = true};
  for (const Line& line : lines) {
    const TableForm::Row row = form.split(line.text);
    if (const std::optional<int64_t> number = class_number(row.number)) {
      require(!row.name.empty(), "line {} gives class {} no name", line.number, *number);
      add_name(labels, *number, row.name);
    } else if (!labels.names.empty() && !row.name.empty() && !line.text.starts_with('#')) {
      // Titles and headers come before the first class.
      fail("line {}, {}, is not a name and a number as the others are", line.number, quote(line.text));
    }
  }
  return labels;
}

bool is_label_map(std::string_view text, const std::vector<Line>& lines) {
  const auto first =
      std::ranges::find_if(lines, [](const Line& line) { return !line.text.starts_with('#'); });
  if (first == lines.end() || !first->text.starts_with("item")) return false;
  const size_t next =
      text.find_first_not_of(" \t\r\n:", first->text.data() - text.data() + std::strlen("item"));
  return next != text.npos && text[next] == '{';
}

Labels from_label_map(std::string_view text) {
  Labels labels{.is_numbered = true};
  for (const auto& [number, name] : parse_label_map(text)) add_name(labels, number, name);
  return labels;
}

Labels from_lines(std::string_view text) {
  const std::vector<Line> lines = split_lines(text);
  if (lines.empty()) return {};
  if (is_label_map(text, lines)) return from_label_map(text);
  if (const std::optional<TableForm> form = find_table_form(lines)) return from_table(lines, *form);
  Labels labels;
  for (const Line& line : std::span(lines).subspan(is_name_heading(lines[0].text))) {
    add_name(labels, std::ssize(labels.names), unquoted(line.text));
  }
  return labels;
}

// A list of names may well start with "[PAD]".
bool is_json(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  return trimmed(text.substr(1)).find_first_of("\"[]{}") == 0;
}

}  // namespace

Labels Labels::fitted_to(int64_t classes) const {
  const int64_t count = std::ssize(names);
  const int64_t last = names.rbegin()->first;
  if (classes == kImageNetClasses + 1 && count == kImageNetClasses && last == count - 1) {
    Labels shifted{{{0, "background"}}};
    for (const auto& [number, name] : names) shifted.names.emplace(number + 1, name);
    return shifted;
  }
  require(is_numbered || count == classes,
          "it has {} names, and the model has {} classes; name every class, or number the names as name,id",
          count, classes);
  require(last < classes, "it names class {}, and the model's classes are 0 to {}", last, classes - 1);
  return *this;
}

Labels parse_labels(std::string_view bytes) {
  require(bytes.size() <= kLargestFile, "it is larger than the {} MB that a label file may be",
          kLargestFile >> 20);
  const std::string_view text = decode_text(bytes);
  Labels labels = is_json(trimmed(text)) ? from_json(text) : from_lines(text);
  require(!labels.names.empty(), "it holds no names");
  return labels;
}

}  // namespace thaw::core
