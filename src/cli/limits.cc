#include "cli/limits.h"

#include "base/budget.h"
#include "base/error.h"

namespace thaw::core {

Limits given_limits(const Arguments& arguments) {
  Limits limits;
  if (!arguments.timeout.empty())
    limits.seconds =
        with_context([] { return "--timeout"; }, [&] { return parse_seconds(arguments.timeout); });
  if (!arguments.max_memory.empty())
    limits.bytes =
        with_context([] { return "--max-memory"; }, [&] { return parse_size(arguments.max_memory); });
  return limits;
}

}  // namespace thaw::core
