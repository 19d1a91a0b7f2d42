#include "formats/keras/config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/text.h"
#include "formats/common/words.h"

namespace thaw::core::keras {
namespace {

constexpr size_t kMostNesting = 128;
// JSON has no such numbers, so they pass through the parser as text with this start, which Python escapes.
constexpr std::string_view kSpecialNumber = "\x7f";

enum class Kind : uint8_t { flag, integer, real, text, list, tuple, object, reference };

std::string with_special_numbers_quoted(std::string_view json) {
  std::string result;
  bool is_in_text = false;
  for (size_t i = 0; i < json.size(); ++i) {
    std::string_view special;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_in_text && json.substr(i).starts_with(word)) special = word;
    }
    if (!special.empty()) {
      result += fmt::format("\"{}{}\"", kSpecialNumber, special);
      i += special.size() - 1;
      continue;
    }
    result += json[i];
    if (json[i] == '"') is_in_text = !is_in_text;
    if (json[i] == '\\' && i + 1 < json.size()) result += json[++i];
  }
  return result;
}

bool has_class(const Config& value, std::string_view names) {
  return value["class_name"].is_text() && is_one_of(value["class_name"].text(), names);
}

// The nested lists of a saved array; anything else itself.
Config array_elements(const Config& value) {
  if (has_class(value, "__numpy__ __tensor__")) return value["config"]["value"];
  return value["type"].is_text() && value["value"] ? value["value"] : value;
}

Shape array_shape(Config value) {
  Shape shape;
  for (; value.is_list(); value = value.at(0)) shape.push_back(std::ssize(value.items()));
  return shape;
}

void collect_elements(const Config& value, std::span<const int64_t> dims, std::vector<Config>& elements) {
  if (dims.empty()) return elements.push_back(value);
  require(value.is_list() && std::ssize(value.items()) == dims[0], "the rows of an array differ in length");
  for (const Config& item : value.items()) collect_elements(item, dims.subspan(1), elements);
}

std::vector<Config> elements_of(const Config& array) {
  std::vector<Config> elements;
  collect_elements(array, array_shape(array).dims(), elements);
  return elements;
}

Tensor scalar_of(const Config& value, DType dtype) {
  if (dtype == DType::string) return Tensor::scalar(value.text());
  if (value.is_flag()) return convert(Tensor::scalar(value.flag()), dtype);
  return convert(value.is_integer() ? Tensor::scalar(value.integer()) : Tensor::scalar(value.number()),
                 dtype);
}

}  // namespace

struct Config::Data {
  Kind kind;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Config> items;
  std::vector<std::string> keys;
};

// The events of nlohmann's parser, which needs no recursion.
class ConfigParser {
 public:
  static Config make(Config::Data data) {
    Config value;
    value.data_ = std::make_shared<const Config::Data>(std::move(data));
    return value;
  }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(make({Kind::flag, value})); }
  bool number_integer(int64_t value) { return add(make({Kind::integer, value, static_cast<double>(value)})); }
  bool number_unsigned(uint64_t value) {
    const bool fits = value <= static_cast<uint64_t>(std::numeric_limits<int64_t>::max());
    return fits ? number_integer(static_cast<int64_t>(value)) : number_float(static_cast<double>(value), {});
  }
  bool number_float(double value, const std::string& /*spelling*/) {
    return add(make({Kind::real, 0, value}));
  }
  bool string(std::string& text) {
    if (text.starts_with(kSpecialNumber) &&
        is_one_of(std::string_view(text).substr(1), "NaN Infinity -Infinity"))
      return number_float(std::stod(text.substr(1)), {});
    return add(make({Kind::text, 0, 0, std::move(text)}));
  }
  static bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Kind::object); }
  bool start_array(size_t /*size*/) { return open(Kind::list); }
  bool key(std::string& text) {
    open_.back().keys.push_back(std::move(text));
    return true;
  }
  bool end_array() { return add(close()); }
  bool end_object() {
    const Config object = close();
    if (!has_class(object, "__tuple__ TensorShape")) return add(object);
    const Config items = object["items"] ? object["items"] : object["config"]["value"];
    return add(items ? make({.kind = Kind::tuple, .items = items.items()}) : items);
  }
  static bool parse_error(size_t position, const std::string& /*token*/,
                          const nlohmann::json::exception& /*error*/) {
    fail("the model's JSON is damaged or cut short near byte {}; copy or save it again", position);
  }

  Config result;

 private:
  bool open(Kind kind) {
    require(open_.size() < kMostNesting, "the model's JSON is nested more than {} deep", kMostNesting);
    open_.push_back({kind});
    return true;
  }
  Config close() {
    Config value = make(std::move(open_.back()));
    open_.pop_back();
    return value;
  }
  bool add(Config value) {
    (open_.empty() ? result : open_.back().items.emplace_back()) = std::move(value);
    return true;
  }

  std::vector<Config::Data> open_;
};

Config Config::parse(std::string_view json) {
  ConfigParser parser;
  nlohmann::json::sax_parse(with_special_numbers_quoted(json), &parser);
  return parser.result;
}

Config Config::of_list(std::vector<Config> items) {
  return ConfigParser::make({.kind = Kind::list, .items = std::move(items)});
}

Config Config::of_members(std::vector<std::pair<std::string, Config>> members) {
  Data data{Kind::object};
  for (auto& [key, value] : members) {
    data.keys.push_back(std::move(key));
    data.items.push_back(std::move(value));
  }
  return ConfigParser::make(std::move(data));
}

Config Config::of_reference(int64_t index) { return ConfigParser::make({Kind::reference, index}); }

Config Config::with_items(std::vector<Config> items) const {
  return ConfigParser::make({.kind = data_->kind, .items = std::move(items), .keys = data_->keys});
}

bool Config::is_flag() const { return data_ && data_->kind == Kind::flag; }
bool Config::is_number() const { return is_integer() || (data_ && data_->kind == Kind::real); }
bool Config::is_integer() const { return data_ && data_->kind == Kind::integer; }
bool Config::is_text() const { return data_ && data_->kind == Kind::text; }
bool Config::is_list() const { return is_tuple() || (data_ && data_->kind == Kind::list); }
bool Config::is_tuple() const { return data_ && data_->kind == Kind::tuple; }
bool Config::is_object() const { return data_ && data_->kind == Kind::object; }
bool Config::is_reference() const { return data_ && data_->kind == Kind::reference; }

Config Config::operator[](std::string_view spellings) const {
  Config member;
  for (const std::string_view spelling : words(spellings)) {
    const auto found = std::ranges::find(keys(), spelling);
    if (found != keys().end()) member.data_ = items()[found - keys().begin()].data_;
    if (member || member.key_.empty()) member.key_ = spelling;
    if (member) break;
  }
  return member;
}

Config Config::at(size_t index) const {
  Config item = index < size() ? items()[index] : Config{};
  item.key_ = key_;
  return item;
}

const std::vector<Config>& Config::items() const {
  static const std::vector<Config> none;
  return data_ ? data_->items : none;
}

const std::vector<std::string>& Config::keys() const {
  static const std::vector<std::string> none;
  return data_ ? data_->keys : none;
}

Config Config::with(std::string_view key, Config value) const {
  Data data = is_object() ? *data_ : Data{Kind::object};
  const size_t position = std::ranges::find(data.keys, key) - data.keys.begin();
  if (position == data.keys.size()) {
    data.keys.emplace_back(key);
    data.items.emplace_back();
  }
  data.items[position] = std::move(value);
  return ConfigParser::make(std::move(data));
}

void Config::fail_kind(std::string_view wanted) const {
  const std::string what = key_.empty() ? "a setting" : "the setting " + quote(key_);
  if (!data_) fail("{} is missing; it should be {}", what, wanted);
  fail("{} should be {}", what, wanted);
}

bool Config::flag() const {
  if (!is_flag() && !is_integer()) fail_kind("true or false");
  return data_->integer != 0;
}

int64_t Config::integer() const {
  if (is_integer() || is_reference()) return data_->integer;
  // Python code often divides with / where it means //.
  if (!is_number() || std::abs(data_->real) > 1e15 || data_->real != std::floor(data_->real))
    fail_kind("an integer");
  return static_cast<int64_t>(data_->real);
}

double Config::number() const {
  if (is_object() && array_elements(*this).is_number()) return array_elements(*this).number();
  if (!is_number()) fail_kind("a number");
  return data_->real;
}

const std::string& Config::text() const {
  if (!is_text()) fail_kind("text");
  return data_->text;
}

Ints Config::ints() const {
  if (data_ && !is_list()) return {integer()};
  Ints values(size());
  for (size_t i = 0; i < size(); ++i) values[i] = at(i).integer();
  return values;
}

Ints Config::ints(int count, int64_t fallback) const {
  if (!is_list()) return Ints(count, integer(fallback));
  if (std::ssize(items()) != count) fail_kind(fmt::format("{} integers", count));
  return ints();
}

Shape Config::shape() const {
  if (!is_list()) fail_kind("a shape");
  Shape shape;
  for (size_t i = 0; i < size(); ++i) shape.push_back(at(i).integer(kUnknown));
  return shape;
}

DType Config::dtype() const {
  for (auto dtype = DType::float32; !core::is_object(dtype);
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    if (text() == to_string(dtype)) return dtype;
  }
  refuse("the type {} is not supported", quote(text()));
}

Tensor Config::tensor(DType dtype) const {
  const Config array = array_elements(*this);
  if (!array) fail_kind("an array");
  const std::vector<Config> elements = elements_of(array);
  Tensor result = Tensor::allocate(dtype, array_shape(array));
  for (int64_t i = 0; i < result.size(); ++i) copy_elements(scalar_of(elements[i], dtype), 0, result, i, 1);
  return result;
}

Tensor Config::tensor() const {
  const std::vector<Config> elements = elements_of(array_elements(*this));
  if (!elements.empty() && elements[0].is_text()) return tensor(DType::string);
  if (const Config type = (*this)["config"]["dtype"]) return tensor(type.dtype());
  if (!elements.empty() && elements[0].is_flag()) return tensor(DType::boolean);
  return tensor(std::ranges::all_of(elements, &Config::is_integer) ? DType::int32 : DType::float32);
}

}  // namespace thaw::core::keras
