#include "device/module.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace thaw::core::device {
namespace {

std::filesystem::path module_path() {
  if (const char* chosen = secure_getenv("THAW_CUDA_MODULE"); chosen && *chosen) return chosen;
  Dl_info info;
  link_map* holder = nullptr;
  dladdr1(reinterpret_cast<void*>(&open_cuda), &info, reinterpret_cast<void**>(&holder), RTLD_DL_LINKMAP);
  // The loader has no name for the program itself, and a library's may be relative to an earlier folder.
  std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  if (std::string origin(PATH_MAX, '\0');
      holder && *holder->l_name && dlinfo(holder, RTLD_DI_ORIGIN, origin.data()) == 0) {
    folder = origin.c_str();
  }
  return folder / "libthaw-cuda.so";
}

}  // namespace

std::shared_ptr<Device> open_cuda(const DeviceOptions& options) {
  const std::string path = module_path();
  if (!std::filesystem::exists(path)) {
    panic(
        "this Thaw has no CUDA module ({} is missing); build it where CUDA and cuDNN are installed, or use "
        "--device cpu",
        printable(path));
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, kOpenDevice) : nullptr;
  if (!entry) {
    panic(
        "cannot load the CUDA module: {}; install NVIDIA's libraries, as with pip install "
        "'thaw-engine[cuda]', or use --device cpu",
        printable(dlerror()));
  }
  return std::shared_ptr<Device>(reinterpret_cast<OpenDevice*>(entry)(THAW_VERSION, options));
}

}  // namespace thaw::core::device
