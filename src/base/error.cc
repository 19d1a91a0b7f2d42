#include "base/error.h"

namespace thaw::core {

void Error::add_context(std::string_view where) { message_ = fmt::format("{}: {}", where, message_); }

void throw_error(Fault fault, fmt::string_view format, fmt::format_args args) {
  throw Error(fault, fmt::vformat(format, args));
}

}  // namespace thaw::core
