#include "cli/program.h"

#include <unistd.h>

#include <csignal>

#include "api/engine.h"
#include "base/budget.h"
#include "base/text.h"
#include "base/watchdog.h"
#include "cli/commands.h"
#include "cli/limits.h"
#include "cli/output.h"

namespace thaw::core {
namespace {

constexpr int kDifference = 1;
constexpr int kBadInput = 2;
constexpr int kUnsupported = 3;
constexpr int kFault = 4;

// What the system sends on a read of a mapped page that its file no longer has.
void on_lost_page(int /*signal*/) {
  constexpr std::string_view kMessage =
      "thaw: a file was cut short, or its disk failed, while it was in use; replace a model by renaming "
      "another over it\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kBadInput);
}

bool execute_within_limits(const Arguments& arguments) {
  const Limits limits = given_limits(arguments);
  if (limits.bytes != SIZE_MAX)
    MemoryBudget::set_for_process(std::make_shared<MemoryBudget>(limits.bytes, "--max-memory"));
  // A server outlives its requests, so it must apply the timeout to each, and have no watchdog.
  if (arguments.command == Command::serve) return execute(arguments);
  const Watchdog watchdog(limits.seconds, limits.bytes);
  return execute(arguments);
}

}  // namespace

int run_command(int count, char** words) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error, which cleans up
  std::signal(SIGBUS, on_lost_page);
  try {
    return execute_within_limits(parse_arguments(count, words, version())) ? 0 : kDifference;
  } catch (const Error& error) {
    notify(error.what());
    if (error.fault() == Fault::bad_input) return kBadInput;
    return error.fault() == Fault::unsupported ? kUnsupported : kFault;
  } catch (const std::bad_alloc&) {
    notify("out of memory; give the process more, or use a smaller input");
    return kBadInput;
  } catch (const std::exception& error) {
    notify(fmt::format("internal error: {}", printable(error.what())));
  }
  return kFault;
}

}  // namespace thaw::core
