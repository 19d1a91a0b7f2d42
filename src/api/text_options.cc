#include "api/text_options.h"

#include <algorithm>
#include <charconv>

#include "base/budget.h"
#include "base/error.h"
#include "base/text.h"

namespace thaw {
namespace {

std::vector<std::string> to_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    items.emplace_back(text.substr(0, comma));
    text.remove_prefix(std::min(comma + 1, text.size()));
  }
  return items;
}

template <typename T>
T to_number(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  core::require(error == std::errc() && end == text.end(), "{} is not a number of the kind that it takes",
                core::quote(text));
  return number;
}

template <typename T>
std::vector<T> to_numbers(std::string_view text) {
  std::vector<T> numbers;
  for (const std::string& item : to_list(text)) numbers.push_back(to_number<T>(item));
  return numbers;
}

void add_shape(std::string_view text, Options& options) {
  const size_t equals = text.rfind('=');
  const bool is_named = equals != std::string_view::npos;
  options.shape[std::string(text.substr(0, is_named ? equals : 0))] =
      to_numbers<int64_t>(text.substr(is_named ? equals + 1 : 0));
}

void add_constant(std::string_view text, Options& options) {
  const size_t equals = text.find('=');
  core::require(equals != std::string_view::npos, "write it as set=NAME=VALUE");
  options.set[std::string(text.substr(0, equals))] = text.substr(equals + 1);
}

template <auto Field>
void set_text(std::string_view text, Options& options) {
  options.*Field = text;
}

template <auto Field>
void add_names(std::string_view text, Options& options) {
  std::ranges::copy(to_list(text), std::back_inserter(options.*Field));
}

struct Row {
  std::string_view name;
  void (*apply)(std::string_view, Options&);
};

constexpr Row kRows[] = {
    {"inputs", add_names<&Options::inputs>},
    {"outputs", add_names<&Options::outputs>},
    {"shape", add_shape},
    {"set", add_constant},
    {"weights", set_text<&Options::weights>},
    {"signature", set_text<&Options::signature>},
    {"tags", add_names<&Options::tags>},
    {"precision", set_text<&Options::precision>},
    {"calibrate", set_text<&Options::calibrate>},
    {"max-error",
     [](std::string_view text, Options& options) { options.max_error = to_number<double>(text); }},
    {"device", set_text<&Options::device>},
    {"workspace",
     [](std::string_view text, Options& options) { options.workspace = core::parse_size(text); }},
    {"threads", [](std::string_view text, Options& options) { options.threads = to_number<int>(text); }},
    {"max-memory",
     [](std::string_view text, Options& options) { options.max_memory = core::parse_size(text); }},
    {"timeout",
     [](std::string_view text, Options& options) { options.timeout.emplace(core::parse_seconds(text)); }},
    {"detections", set_text<&Options::detections>},
    {"anchors", set_text<&Options::anchors>},
};

}  // namespace

void apply_option(std::string_view text, Options& options) {
  const size_t equals = text.find('=');
  core::require(equals != std::string_view::npos, "the option {} has no value; write it as NAME=VALUE",
                core::quote(text));
  const std::string_view name = text.substr(0, equals);
  const Row* row = std::ranges::find(kRows, name, &Row::name);
  if (row == std::end(kRows)) {
    std::vector<std::string> names;
    for (const Row& known : kRows) names.emplace_back(known.name);
    core::fail("there is no option {}; {}", core::quote(name), core::suggest(name, names));
  }
  core::with_context([&] { return "the option " + core::quote(name); },
                     [&] { row->apply(text.substr(equals + 1), options); });
}

}  // namespace thaw
