#include "tools/examples.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "codecs/example.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestNesting = kMaxRank + 1;
constexpr size_t kLongestShown = 40;

[[noreturn]] void fail_value(const Json& value, std::string_view wanted) {
  fail("the model reads {}, not {}", wanted,
       value.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, kLongestShown));
}

int64_t to_integer(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) fail_value(value, "64-bit integers");
  if (value.is_number_integer()) return value.get<int64_t>();
  // Tables write 5.0 for 5; a larger number has already lost digits.
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::trunc(number) || std::fabs(number) >= 0x1p53) fail_value(value, "64-bit integers");
  return static_cast<int64_t>(number);
}

float to_float(const Json& value) {
  if (!value.is_number() || std::isinf(value.get<float>())) fail_value(value, "32-bit floats");
  return value.get<float>();
}

std::string to_text(const Json& value) {
  if (!value.is_string()) fail_value(value, "strings");
  return value.get<std::string>();
}

// A feature is flat, whatever shape the parser gives it.
template <typename T>
void flatten(const Json& value, T (*convert)(const Json&), std::vector<T>& elements) {
  if (!value.is_array()) return elements.push_back(convert(value));
  for (const Json& item : value) flatten(item, convert, elements);
}

template <typename T>
Tensor feature_of(const Json& value, T (*convert)(const Json&)) {
  std::vector<T> elements;
  flatten(value, convert, elements);
  return Tensor::of<T>({std::ssize(elements)}, elements);
}

Tensor to_feature(const Json& value, DType dtype) {
  if (dtype == DType::string) return feature_of(value, to_text);
  return is_float(dtype) ? feature_of(value, to_float) : feature_of(value, to_integer);
}

Json parse_object(std::string_view line) {
  constexpr std::string_view kAdvice = R"(write one object a line, such as {"inputs": [5, 2, 1]})";
  std::set<std::string> keys;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    require(depth <= kDeepestNesting, "it is nested more than {} levels deep", kDeepestNesting);
    if (event == Json::parse_event_t::key && depth == 1 && !keys.insert(parsed.get<std::string>()).second) {
      fail("it has the feature {} twice", quote(parsed.get<std::string>()));
    }
    return true;
  };
  try {
    Json object = Json::parse(line, check);
    require(object.is_object(), "it is a JSON {}; {}", object.type_name(), kAdvice);
    return object;
  } catch (const Json::parse_error& error) {
    fail("it is not valid JSON at character {}; {}", error.byte, kAdvice);
  } catch (const Json::out_of_range&) {
    fail("it has a number that is too large");
  }
}

void add_example(const Json& object, const std::map<std::string, DType>& types, EncodedExamples& encoded) {
  Example example;
  for (const auto& feature : object.items()) {
    const auto type = types.find(feature.key());
    if (type == types.end()) {
      encoded.unread_features.insert(feature.key());
    } else if (!feature.value().is_null()) {
      example[feature.key()] = with_context([&] { return "feature " + quote(feature.key()); },
                                            [&] { return to_feature(feature.value(), type->second); });
    }
  }
  encoded.serialized.push_back(serialize_example(example));
}

}  // namespace

EncodedExamples encode_examples(std::string_view jsonl, const std::map<std::string, DType>& types) {
  EncodedExamples encoded;
  for (const Line& line : split_lines(decode_text(jsonl))) {
    with_context([&] { return fmt::format("line {}", line.number); },
                 [&] { add_example(parse_object(line.text), types, encoded); });
  }
  require(!encoded.serialized.empty(), "it holds no examples");
  return encoded;
}

}  // namespace thaw::core
