#include "formats/openvino/reader/operation.h"

#include "codecs/text_file.h"
#include "formats/common/words.h"
#include "formats/openvino/reader/weights.h"

namespace thaw::core::openvino {

Val Operation::operator[](size_t i) const {
  require(i < inputs.size(), "its input {} is missing", i);
  return inputs[i];
}

Val Operation::vector(size_t i) const {
  const Val x = (*this)[i];
  require(is_integer(x.dtype()), "its input {} should be integers, not {}", i, x.dtype());
  return cast(x.shape().rank() == 1 ? x : reshape(x, Ints{-1}), DType::int64);
}

Ints Operation::fixed(size_t i, std::string_view what) const {
  const Tensor* known = vector(i).known_value();
  if (!known) refuse("its {} must be known before the run", what);
  return known->to_ints();
}

Val Operation::scalar(size_t i, double fallback, DType dtype) const {
  return optional(i) ? cast(as_scalar(inputs[i]), dtype) : builder.number(fallback, dtype);
}

int64_t Operation::integer(const char* attribute, std::optional<int64_t> fallback) const {
  return fallback && !has(attribute) ? *fallback : integer_attribute(data(), attribute);
}

double Operation::real(const char* attribute, std::optional<double> fallback) const {
  return fallback && !has(attribute) ? *fallback : parse_real(data().attribute(attribute).value(), attribute);
}

bool Operation::flag(const char* attribute, bool fallback) const {
  return has(attribute) ? is_one_of(choice(attribute, "true false 1 0"), "true 1") : fallback;
}

std::string Operation::choice(const char* attribute, std::string_view choices) const {
  std::string word = lowered(data().attribute(attribute).value());
  if (word.empty()) return std::string(words(choices).front());
  if (!is_one_of(word, choices)) refuse("the {} {} is not supported", attribute, quote(word));
  return word;
}

DType Operation::dtype(const char* attribute, DType fallback) const {
  return has(attribute) ? computed_type(parse_dtype(data().attribute(attribute).value())) : fallback;
}

Ints Operation::ints(const char* attribute) const {
  Ints numbers;
  for (const std::string& part : parse_list(data().attribute(attribute).value())) {
    numbers.push_back(parse_integer(part, attribute));
  }
  return numbers;
}

std::vector<double> Operation::reals(const char* attribute) const {
  std::vector<double> numbers;
  for (const std::string& part : parse_list(data().attribute(attribute).value())) {
    numbers.push_back(parse_real(part, attribute));
  }
  return numbers;
}

const OpRule* find_rule(const std::string& type) {
  static const auto by_name = [] {
    std::map<std::string, const OpRule*> found;
    for (const OpRules family :
         {arithmetic_rules(), array_rules(), control_flow_rules(), detection_rules(), indexing_rules(),
          normalization_rules(), prior_rules(), recurrent_rules(), window_rules()}) {
      for (const OpRule& rule : family) {
        for (const std::string_view name : words(rule.names)) {
          if (!found.emplace(lowered(name), &rule).second) panic("{} has two rules", name);
        }
      }
    }
    return found;
  }();
  const auto found = by_name.find(lowered(type));
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace thaw::core::openvino
