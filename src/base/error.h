#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>

namespace thaw::core {

// Whose problem it is, which decides the exit status and the exception that a user sees.
enum class Fault { bad_input, unsupported, internal, interrupted };

class Error : public std::exception {
 public:
  Error(Fault fault, std::string message) : fault_(fault), message_(std::move(message)) {}

  Fault fault() const { return fault_; }
  const char* what() const noexcept override { return message_.c_str(); }
  // Puts "where: " before the message, on the way up from a kernel to its node to its file.
  void add_context(std::string_view where);

 private:
  Fault fault_;
  std::string message_;
};

[[noreturn]] void throw_error(Fault fault, fmt::string_view format, fmt::format_args args);

// The file, the feed or the options are wrong.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Fault::bad_input, format, fmt::make_format_args(args...));
}

// The model is valid, and needs something that Thaw does not implement.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Fault::unsupported, format, fmt::make_format_args(args...));
}

// A fault of ours.
template <typename... Args>
[[noreturn]] void panic(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Fault::internal, format, fmt::make_format_args(args...));
}

// Fails unless `holds`. The arguments are evaluated either way, so keep them cheap.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    throw_error(Fault::bad_input, format, fmt::make_format_args(args...));
  }
}

// Calls `work`; an Error that it throws gets `where()` as its context.
template <typename Where, typename Work>
decltype(auto) with_context(const Where& where, const Work& work) {
  try {
    return work();
  } catch (Error& error) {
    error.add_context(where());
    throw;
  }
}

// A base for the fmt::formatter of a type that has a `to_string`.
struct FormatsAsString {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <typename T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace thaw::core
