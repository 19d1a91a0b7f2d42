#include "codecs/text_file.h"

#include <filesystem>

#include "base/error.h"

namespace thaw::core {

bool is_utf8(std::string_view bytes) {
  try {
    (void)std::filesystem::path(bytes).u32string();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; text.size() != before;) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\r", "\n", "\u00A0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view decode_text(std::string_view bytes) {
  require(bytes.find('\0') == bytes.npos && is_utf8(bytes), "it is not UTF-8 text; save it as UTF-8");
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  return bytes.substr(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::vector<Line> split_lines(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    if (!trimmed(line).empty()) lines.push_back({number, trimmed(line)});
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
  }
  return lines;
}

}  // namespace thaw::core
