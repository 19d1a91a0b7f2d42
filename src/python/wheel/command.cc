#include "cli/program.h"

// For _thaw_command.py alone.
extern "C" [[gnu::visibility("default")]] int thaw_private_command(int count, char** words) {
  return thaw::core::run_command(count, words);
}
