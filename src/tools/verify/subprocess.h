#pragma once

#include <filesystem>

#include "base/signals.h"
#include "ir/attrs.h"

namespace thaw::core {

// A temporary folder that only this user can enter. A signal such as Ctrl-C's waits until it is removed.
class PrivateFolder {
 public:
  PrivateFolder();
  ~PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  DeferredSignals signals_;
  std::filesystem::path path_;
};

// Throws Fault::interrupted if a signal is waiting.
void stop_if_signalled();

// Runs a program, found in PATH and without a shell, with all that it prints going to the file `log`. Returns
// how it ended, such as "exit status 1", or nothing for success.
std::string run_program(Strings words, const std::string& log);

}  // namespace thaw::core
