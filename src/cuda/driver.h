#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

#include "base/error.h"
#include "cuda/library.h"
#include "device/device.h"

namespace thaw::core::device::cuda {

// The driver's own interface. Unlike the runtime's, it can put back a caller's context without creating one.
struct Driver {
  Library library;
  // NOLINTBEGIN(readability-identifier-naming)
  THAW_IMPORT(cuCtxPopCurrent);
  THAW_IMPORT(cuCtxPushCurrent);
  THAW_IMPORT(cuDeviceGet);
  THAW_IMPORT(cuDeviceGetAttribute);
  THAW_IMPORT(cuDeviceGetCount);
  THAW_IMPORT(cuDeviceGetName);
  THAW_IMPORT(cuDevicePrimaryCtxRetain);
  THAW_IMPORT(cuDriverGetVersion);
  THAW_IMPORT(cuGetErrorName);
  THAW_IMPORT(cuGetErrorString);
  THAW_IMPORT(cuGraphDestroy);
  THAW_IMPORT(cuGraphExecDestroy);
  THAW_IMPORT(cuGraphInstantiateWithFlags);
  THAW_IMPORT(cuGraphLaunch);
  THAW_IMPORT(cuInit);
  THAW_IMPORT(cuLaunchKernel);
  THAW_IMPORT(cuMemAlloc);
  THAW_IMPORT(cuMemFree);
  THAW_IMPORT(cuMemFreeHost);
  THAW_IMPORT(cuMemGetInfo);
  THAW_IMPORT(cuMemHostAlloc);
  THAW_IMPORT(cuMemcpyAsync);
  THAW_IMPORT(cuMemcpyDtoHAsync);
  THAW_IMPORT(cuMemsetD8Async);
  THAW_IMPORT(cuModuleGetFunction);
  THAW_IMPORT(cuModuleLoadData);
  THAW_IMPORT(cuModuleUnload);
  THAW_IMPORT(cuStreamBeginCapture);
  THAW_IMPORT(cuStreamCreate);
  THAW_IMPORT(cuStreamDestroy);
  THAW_IMPORT(cuStreamEndCapture);
  THAW_IMPORT(cuStreamSynchronize);
  // NOLINTEND(readability-identifier-naming)
};

const Driver& driver();
// Fails, naming the call, unless it succeeded.
void check(CUresult result, std::string_view call);
[[noreturn]] void lack_memory(std::string_view call);

// A call of cuDNN or cuBLASLt that failed for no known fault of the machine, so another routine may do.
struct FailedCall : Error {
  explicit FailedCall(std::string message) : Error(Fault::internal, std::move(message)) {}
};

// A GPU, with its primary context, which is the one that other libraries in the process use too.
struct Gpu {
  explicit Gpu(const DeviceOptions& options);

  std::string name;
  int capability = 0;  // 90 for sm_90
  int multiprocessors = 0;
  size_t workspace_limit = 0;
  CUcontext context = nullptr;
};

// Makes the GPU this thread's while it lives. Every call to NVIDIA's code needs one.
class Current {
 public:
  explicit Current(const Gpu& gpu);
  ~Current();
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
};

// For destructors: does it with the GPU current, unless the process is a forked child, or is exiting.
void release(const Gpu& gpu, FunctionRef<void()> destroy) noexcept;
// Call it before a model first uses a library. A static model is destroyed after what was loaded later than
// it, and must then not call that.
void release_nothing_at_exit();

}  // namespace thaw::core::device::cuda

// Calls a function of the driver, and checks it.
#define THAW_CU(function, ...) check(driver().function(__VA_ARGS__), #function)
