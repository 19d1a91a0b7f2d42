#pragma once

namespace thaw::core {

// The whole command: takes what `main` takes, reports any error, and gives the exit status.
int run_command(int count, char** words);

}  // namespace thaw::core
