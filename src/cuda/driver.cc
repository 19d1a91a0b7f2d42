#include "cuda/driver.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "base/error.h"

namespace thaw::core::device::cuda {
namespace {

constexpr int kOldestCapability = 75;

std::atomic<bool> is_forked = false;
std::atomic<bool> is_exiting = false;

void require_same_process() {
  if (is_forked) {
    panic(
        "CUDA cannot be used in a process that was forked after it had started; load the model after the "
        "fork, or start the process afresh (in Python's multiprocessing, with the 'spawn' method)");
  }
}

void start_driver() {
  int version = 0;
  THAW_CU(cuDriverGetVersion, &version);
  if (version / 1000 < THAW_CUDA_MAJOR) {
    driver().library.reject(
        fmt::format("is too old, as it supports only CUDA {}.{}", version / 1000, version % 1000 / 10));
  }
  const CUresult result = driver().cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE) {
    panic("there is no CUDA device; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu");
  }
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    panic(
        "CUDA does not start, as happens in a process forked from one that uses it; start the process "
        "afresh");
  }
  check(result, "cuInit");
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  THAW_CU(cuDeviceGetAttribute, &value, which, device);
  return value;
}

}  // namespace

const Driver& driver() {
  static const Driver& loaded = *new Driver{Library(
      "the NVIDIA driver", "libcuda.so.1",
      fmt::format("install one for CUDA {} or later (a container needs --gpus all), or use --device cpu",
                  THAW_CUDA_MAJOR))};
  return loaded;
}

void lack_memory(std::string_view call) {
  panic("the GPU has too little free memory for {}; stop other programs that use it, or use a smaller batch",
        call);
}

void check(CUresult result, std::string_view call) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) lack_memory(call);
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  panic("{} failed with {} ({}); check the GPU and its driver with nvidia-smi, or use --device cpu", call,
        name ? name : fmt::format("error {}", static_cast<int>(result)), meaning ? meaning : "unknown");
}

Gpu::Gpu(const DeviceOptions& options) : workspace_limit(options.workspace_limit) {
  require_same_process();
  start_driver();
  int count = 0;
  THAW_CU(cuDeviceGetCount, &count);
  if (options.ordinal < 0 || options.ordinal >= count) {
    panic(
        "there is no device cuda:{}, as this process sees {}, counted from cuda:0; check nvidia-smi and "
        "CUDA_VISIBLE_DEVICES",
        options.ordinal, count);
  }
  CUdevice device = 0;
  THAW_CU(cuDeviceGet, &device, options.ordinal);
  std::array<char, 256> text{};
  THAW_CU(cuDeviceGetName, text.data(), static_cast<int>(text.size()) - 1, device);
  name = text.data();
  capability = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (capability < kOldestCapability) {
    panic(
        "{} is sm_{}, and Thaw needs sm_{} (Turing) or later; choose another with --device cuda:N, or use "
        "--device cpu",
        name, capability, kOldestCapability);
  }
  multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  // Held for good, as the runtime does: NVIDIA's libraries keep their kernels in it.
  THAW_CU(cuDevicePrimaryCtxRetain, &context, device);
}

Current::Current(const Gpu& gpu) {
  require_same_process();
  THAW_CU(cuCtxPushCurrent, gpu.context);
}

Current::~Current() {
  CUcontext ours = nullptr;
  driver().cuCtxPopCurrent(&ours);
}

void release(const Gpu& gpu, FunctionRef<void()> destroy) noexcept {
  if (is_exiting) return;
  try {
    const Current current(gpu);
    destroy();
  } catch (const Error&) {
    // The process holds nothing on the GPU any more.
  }
}

void release_nothing_at_exit() {
  if (std::atexit([] { is_exiting = true; }) != 0) throw std::bad_alloc();
}

}  // namespace thaw::core::device::cuda
