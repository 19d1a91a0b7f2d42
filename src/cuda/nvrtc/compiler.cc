#include "cuda/nvrtc/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

#include "base/error.h"
#include "cuda/library.h"

namespace thaw::core::device::cuda {
namespace {

struct Header {
  const char* name;
  const char* text;
};

// NVRTC has CUDA's functions built in, and no standard headers.
constexpr Header kHeaders[] = {
    {"cmath", ""},
    {"cstddef", ""},
    {"cstdint", R"(
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
)"},
#include "kernel_headers.inc"
};

constexpr const char* kProgram = R"(#include "device/kernels/chain_functions.h"
namespace thaw::core::device::kernels::chain {{
{}
extern "C" __global__ void __launch_bounds__(kThreads) {}(const __grid_constant__ Arguments a, uint32_t indices) {{
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index < indices) body(index, a);
}}
}}
)";

struct Nvrtc {
  Library library{"NVRTC", fmt::format("libnvrtc.so.{}", THAW_CUDA_MAJOR), how_to_install("NVRTC")};
  // NOLINTBEGIN(readability-identifier-naming)
  THAW_IMPORT(nvrtcCompileProgram);
  THAW_IMPORT(nvrtcCreateProgram);
  THAW_IMPORT(nvrtcDestroyProgram);
  THAW_IMPORT(nvrtcGetCUBIN);
  THAW_IMPORT(nvrtcGetCUBINSize);
  THAW_IMPORT(nvrtcGetErrorString);
  THAW_IMPORT(nvrtcGetNumSupportedArchs);
  THAW_IMPORT(nvrtcGetPTX);
  THAW_IMPORT(nvrtcGetPTXSize);
  THAW_IMPORT(nvrtcGetProgramLog);
  THAW_IMPORT(nvrtcGetProgramLogSize);
  THAW_IMPORT(nvrtcGetSupportedArchs);
  THAW_IMPORT(nvrtcVersion);
  // NOLINTEND(readability-identifier-naming)

  Nvrtc() {
    int major = 0, minor = 0, count = 0;
    check(nvrtcVersion(&major, &minor));
    version = 100 * major + minor;
    check(nvrtcGetNumSupportedArchs(&count));
    capabilities.resize(count);
    check(nvrtcGetSupportedArchs(capabilities.data()));
    // NVRTC opens this by name, and does not search where this module does. If it is missing, NVRTC says so.
    dlopen(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor).c_str(), RTLD_LAZY | RTLD_LOCAL);
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) library.reject(fmt::format("failed with {}", nvrtcGetErrorString(result)));
  }

  template <typename Size, typename Get>
  std::string fetch(nvrtcProgram program, Size size, Get get) const {
    size_t bytes = 0;
    check(size(program, &bytes));
    std::string text(bytes, '\0');
    check(get(program, text.data()));
    return text;
  }

  int version = 0;
  std::vector<int> capabilities;  // ascending
};

const Nvrtc& nvrtc() {
  static const Nvrtc& loaded = *new Nvrtc;
  return loaded;
}

// The newest that is not after the GPU's own.
int nearest_known(int capability) {
  int nearest = nvrtc().capabilities.front();
  for (const int known : nvrtc().capabilities) nearest = known <= capability ? known : nearest;
  return nearest;
}

std::string compile(const std::string& text, const std::vector<const char*>& options, bool as_cubin) {
  const Nvrtc& n = nvrtc();
  std::vector<const char*> names, texts;
  for (const Header& header : kHeaders) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  n.check(n.nvrtcCreateProgram(&program, text.c_str(), "chain.cu", static_cast<int>(names.size()),
                               texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(n.nvrtcDestroyProgram)> owner(&program, n.nvrtcDestroyProgram);
  const nvrtcResult result = n.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    const std::string log = n.fetch(program, n.nvrtcGetProgramLogSize, n.nvrtcGetProgramLog);
    n.library.reject(fmt::format("failed with {} ({})", n.nvrtcGetErrorString(result), log.c_str()));
  }
  return as_cubin ? n.fetch(program, n.nvrtcGetCUBINSize, n.nvrtcGetCUBIN)
                  : n.fetch(program, n.nvrtcGetPTXSize, n.nvrtcGetPTX);
}

}  // namespace

void load_nvrtc() { nvrtc(); }

int newest_capability() { return nvrtc().capabilities.back(); }

std::string compile_chain(std::string_view source, int capability, const DiskCache& cache) {
  const int target = nearest_known(capability);
  const bool as_cubin = target == capability;
  const std::string architecture =
      fmt::format("--gpu-architecture={}_{}", as_cubin ? "sm" : "compute", target);
  // The stack's limit is the whole process's, so NVRTC must leave it alone.
  std::vector<const char*> options{architecture.c_str(),
                                   "--std=c++20",
                                   "--fmad=false",
                                   "--ftz=true",
                                   "--prec-div=true",
                                   "--prec-sqrt=true",
                                   "--modify-stack-limit=false",
                                   "--device-as-default-execution-space"};
  if (nvrtc().version >= 1204) options.push_back("--minimal");
  if (nvrtc().version >= 1209)
    options.push_back("--no-cache");  // the driver's, which would keep a second copy
  const std::string text = fmt::format(kProgram, source, kChainEntry);

  std::string key = fmt::format("NVRTC {}", nvrtc().version);
  for (const char* option : options) key += fmt::format(" {}", option);
  for (const Header& header : kHeaders)
    key += fmt::format(" {:x}", std::hash<std::string_view>()(header.text));
  return cache.get(key + "\n" + text, [&] { return compile(text, options, as_cubin); });
}

}  // namespace thaw::core::device::cuda
