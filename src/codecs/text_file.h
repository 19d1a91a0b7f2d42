#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace thaw::core {

bool is_utf8(std::string_view bytes);

// Without the blanks at either end, no-break spaces included.
std::string_view trimmed(std::string_view text);

// With the ASCII letters in lower case.
std::string lowered(std::string_view text);

// The text of a file, without a byte order mark. Fails unless it is UTF-8.
std::string_view decode_text(std::string_view bytes);

struct Line {
  size_t number;  // from 1
  std::string_view text;
};

// The lines that are not blank, trimmed, whichever way they end.
std::vector<Line> split_lines(std::string_view text);

}  // namespace thaw::core
