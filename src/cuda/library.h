#pragma once

#include <string>
#include <string_view>

// NVIDIA's libraries are gigabytes, so the module links none of them and opens each when it is first needed.

namespace thaw::core::device::cuda {

// A shared library, which stays loaded.
class Library {
 public:
  // `advice` is what to do if it is absent or too old.
  Library(std::string_view title, const std::string& file, std::string advice);

  void* symbol(const char* name) const;
  [[noreturn]] void reject(std::string_view reason) const;

 private:
  std::string title_, advice_;
  void* handle_;
};

// How to get the libraries that are not part of the driver.
std::string how_to_install(std::string_view library);

}  // namespace thaw::core::device::cuda

// A member that is the function of this name in the member `library`. Where NVIDIA's header renames it, as
// with cuMemAlloc and cuMemAlloc_v2, the type and the symbol both follow.
#define THAW_IMPORT(function)      \
  decltype(&::function) function = \
      reinterpret_cast<decltype(&::function)>(library.symbol(THAW_QUOTE(function)))
#define THAW_QUOTE(name) #name
