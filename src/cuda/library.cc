#include "cuda/library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace thaw::core::device::cuda {

Library::Library(std::string_view title, const std::string& file, std::string advice)
    : title_(title), advice_(std::move(advice)), handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (!handle_) reject(fmt::format("cannot be loaded ({})", dlerror()));
}

void* Library::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (!address) reject(fmt::format("is too old, as it lacks {}", name));
  return address;
}

void Library::reject(std::string_view reason) const { panic("{} {}; {}", title_, reason, advice_); }

std::string how_to_install(std::string_view library) {
  return fmt::format(
      "install {} for CUDA {} and name its folder in LD_LIBRARY_PATH, or for the wheel run "
      "pip install 'thaw-engine[cuda]'",
      library, THAW_CUDA_MAJOR);
}

}  // namespace thaw::core::device::cuda
