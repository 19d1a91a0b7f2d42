#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace thaw::core::serve {

// Reads JSON in one pass and keeps none of it. Unlike JSON libraries it takes NaN, Infinity and -Infinity,
// as TensorFlow Serving does. A copy goes on from the same place. Every method fails on bad syntax.
class JsonReader {
 public:
  static constexpr int kDeepestNesting = 32;

  enum class Kind { null, boolean, number, string, list, object };

  explicit JsonReader(std::string_view text) : text_(text) {}

  // Of the next value.
  Kind kind();
  // The start of the next value, for messages.
  std::string excerpt() const;
  // Whether the next value is an object that starts with that key.
  bool has_first_key(std::string_view key) const;

  // Each reads a value of that kind.
  bool boolean();
  std::string_view number();  // as it is written
  std::string string();
  // `read` must read or skip one value.
  void for_each_item(FunctionRef<void()> read);
  void for_each_member(FunctionRef<void(const std::string& key)> read);

  void skip();
  void expect_end();

 private:
  [[noreturn]] void fail_syntax(std::string_view expected) const;
  char peek();
  bool take(char token);
  bool take_word(std::string_view word);
  void take_digits();
  void read_between(char open, char close, FunctionRef<void()> read);
  void read_escape(std::string& text);
  char32_t read_code_unit();

  std::string_view text_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace thaw::core::serve
