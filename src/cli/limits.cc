#include "cli/limits.h"

#include "base/budget.h"
#include "base/error.h"

namespace thaw::core {

std::optional<size_t> given_size(const std::string& text, const char* option) {
  if (text.empty()) return std::nullopt;
  return with_context([&] { return option; }, [&] { return parse_size(text); });
}

Limits given_limits(const Arguments& arguments) {
  Limits limits;
  if (!arguments.timeout.empty())
    limits.seconds =
        with_context([] { return "--timeout"; }, [&] { return parse_seconds(arguments.timeout); });
  limits.bytes = given_size(arguments.max_memory, "--max-memory").value_or(SIZE_MAX);
  return limits;
}

}  // namespace thaw::core
