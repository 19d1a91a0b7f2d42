#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace thaw::core {

// `text` with control characters and invalid UTF-8 escaped, so that a name from a file cannot steer a
// terminal.
std::string printable(std::string_view text);

// `text`, printable and in single quotes: how messages show a name.
std::string quote(std::string_view text);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
std::string join(std::span<const int64_t> numbers, std::string_view separator = ", ");

// "did you mean 'a' or 'b'?" with the few candidates nearest to `name`; "there are none" without candidates.
std::string suggest(std::string_view name, std::span<const std::string> candidates);

}  // namespace thaw::core
