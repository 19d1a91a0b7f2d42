#include "serve/json_reader.h"

#include <charconv>

#include "base/error.h"

namespace thaw::core::serve {
namespace {

constexpr size_t kLongestExcerpt = 40;
constexpr size_t kLongestKey = 4096;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

void append_utf8(std::string& text, char32_t code) {
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>((trailing == 0 ? 0 : 0xFF80 >> trailing) | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

void JsonReader::fail_syntax(std::string_view expected) const {
  fail("JSON Parse error: expected {} at offset: {}", expected, at_);
}

// A NUL stands for the end, and is never valid.
char JsonReader::peek() {
  for (; at_ < text_.size(); ++at_) {
    const char c = text_[at_];
    if (c != ' ' && c != '\n' && c != '\r' && c != '\t') return c;
  }
  return '\0';
}

bool JsonReader::take(char token) {
  const bool is_next = peek() == token;
  at_ += is_next;
  return is_next;
}

bool JsonReader::take_word(std::string_view word) {
  const bool is_next = text_.substr(at_).starts_with(word);
  if (is_next) at_ += word.size();
  return is_next;
}

void JsonReader::take_digits() {
  size_t end = at_;
  while (end < text_.size() && is_digit(text_[end])) ++end;
  if (end == at_) fail_syntax("a digit");
  at_ = end;
}

JsonReader::Kind JsonReader::kind() {
  const char c = peek();
  if (is_digit(c) || c == '-' || c == 'N' || c == 'I') return Kind::number;
  if (c == '[') return Kind::list;
  if (c == '"') return Kind::string;
  if (c == '{') return Kind::object;
  if (c == 't' || c == 'f') return Kind::boolean;
  if (c != 'n') fail_syntax("a value");
  return Kind::null;
}

std::string JsonReader::excerpt() const {
  JsonReader end = *this;
  end.peek();
  const size_t start = end.at_;
  end.skip();
  const std::string_view value = text_.substr(start, end.at_ - start);
  return std::string(value.substr(0, kLongestExcerpt)) + (value.size() > kLongestExcerpt ? "..." : "");
}

bool JsonReader::has_first_key(std::string_view key) const {
  JsonReader ahead = *this;
  return ahead.take('{') && ahead.peek() == '"' && ahead.string() == key;
}

bool JsonReader::boolean() {
  peek();
  if (take_word("true")) return true;
  if (!take_word("false")) fail_syntax("true or false");
  return false;
}

std::string_view JsonReader::number() {
  peek();
  const size_t start = at_;
  take_word("-");
  if (!take_word("NaN") && !take_word("Infinity") && !take_word("Inf")) {
    if (!take_word("0")) take_digits();
    if (take_word(".")) take_digits();
    if (take_word("e") || take_word("E")) {
      if (!take_word("-")) take_word("+");
      take_digits();
    }
  }
  return text_.substr(start, at_ - start);
}

char32_t JsonReader::read_code_unit() {
  const std::string_view digits = text_.substr(at_, 4);
  uint16_t unit = 0;
  if (std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16).ptr - digits.data() != 4)
    fail_syntax("four hexadecimal digits");
  at_ += 4;
  return unit;
}

void JsonReader::read_escape(std::string& text) {
  if (!take_word("u")) {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    const size_t found = at_ < text_.size() ? kLetters.find(text_[at_]) : kLetters.npos;
    if (found == kLetters.npos) fail_syntax("an escape");
    text += kMeanings[found];
    ++at_;
    return;
  }
  char32_t code = read_code_unit();
  if (code >= 0xD800 && code < 0xE000) {
    const char32_t low = code < 0xDC00 && take_word("\\u") ? read_code_unit() : 0;
    if (low < 0xDC00 || low >= 0xE000) fail_syntax("a pair of surrogates");
    code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
  }
  append_utf8(text, code);
}

std::string JsonReader::string() {
  if (!take('"')) fail_syntax("a string in double quotes");
  const auto is_plain = [](char c) { return c != '"' && c != '\\' && static_cast<uint8_t>(c) >= ' '; };
  std::string text;
  while (true) {
    size_t end = at_;
    while (end < text_.size() && is_plain(text_[end])) ++end;
    text += text_.substr(at_, end - at_);
    at_ = end;
    if (take_word("\"")) return text;
    if (!take_word("\\")) fail_syntax("the string's closing quote");
    read_escape(text);
  }
}

void JsonReader::read_between(char open, char close, FunctionRef<void()> read) {
  if (!take(open)) fail_syntax(fmt::format("'{}'", open));
  require(++depth_ <= kDeepestNesting, "the JSON is nested more than {} levels deep", kDeepestNesting);
  if (!take(close)) {
    do {
      read();
    } while (take(','));
    if (!take(close)) fail_syntax(fmt::format("',' or '{}'", close));
  }
  --depth_;
}

void JsonReader::for_each_item(FunctionRef<void()> read) { read_between('[', ']', read); }

void JsonReader::for_each_member(FunctionRef<void(const std::string& key)> read) {
  read_between('{', '}', [&] {
    const std::string key = string();
    require(key.size() <= kLongestKey, "a key is longer than {} bytes", kLongestKey);
    if (!take(':')) fail_syntax("':'");
    read(key);
  });
}

void JsonReader::skip() {
  switch (kind()) {
    case Kind::null:
      if (!take_word("null")) fail_syntax("a value");
      return;
    case Kind::boolean:
      boolean();
      return;
    case Kind::number:
      number();
      return;
    case Kind::string:
      string();
      return;
    case Kind::list:
      return for_each_item([&] { skip(); });
    case Kind::object:
      return for_each_member([&](const std::string& /*key*/) { skip(); });
  }
}

void JsonReader::expect_end() {
  peek();
  if (at_ < text_.size()) fail_syntax("the end of the body");
}

}  // namespace thaw::core::serve
