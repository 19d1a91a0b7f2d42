#include "formats/common/words.h"

#include <algorithm>

namespace thaw::core {

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  while (!text.empty()) {
    found.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(text.size(), found.back().size() + 1));
  }
  return found;
}

bool is_one_of(std::string_view op, std::string_view names) {
  if (op.empty() || op.find(' ') != std::string_view::npos) return false;
  for (size_t at = names.find(op); at != std::string_view::npos; at = names.find(op, at + 1)) {
    const size_t end = at + op.size();
    if ((at == 0 || names[at - 1] == ' ') && (end == names.size() || names[end] == ' ')) return true;
  }
  return false;
}

}  // namespace thaw::core
