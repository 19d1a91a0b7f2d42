// Stands in for the driver, and for a cuBLASLt that knows single float32 products. Its memory is the host's,
// and it works at once. Variables named FAKE_... choose its faults. It must have all that `Driver` imports.

#include <cublasLt.h>
#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <map>

namespace {

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}

thread_local int contexts = 0;
bool is_capturing = false;

CUresult in_context() { return contexts > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

template <typename Result = CUresult, typename T, typename Value>
Result give(T* place, Value value) {
  *place = (T)value;
  return Result{};
}

// Every descriptor of cuBLASLt.
using Attributes = std::map<int, uint64_t>;

Attributes& attributes_of(void* descriptor) { return *static_cast<Attributes*>(descriptor); }

cublasStatus_t set(void* descriptor, int name, const void* value, size_t bytes) {
  std::memcpy(&attributes_of(descriptor)[name], value, bytes);
  return {};
}

cublasStatus_t destroy(void* descriptor) {
  delete &attributes_of(descriptor);
  return {};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int fake_contexts() { return contexts; }

CUresult cuInit(unsigned) { return static_cast<CUresult>(setting("FAKE_INIT", CUDA_SUCCESS)); }
CUresult cuDriverGetVersion(int* version) { return give(version, setting("FAKE_VERSION", CUDA_VERSION)); }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "FAKE_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "its meaning"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return std::strcpy(name, "Fake GPU"), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const int capability = setting("FAKE_CAPABILITY", 90);
  return give(value,
              which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? capability / 10 : capability % 10);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, &is_capturing); }
CUresult cuCtxPushCurrent(CUcontext) { return ++contexts, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return --contexts, CUDA_SUCCESS; }

CUresult cuMemGetInfo(size_t* free, size_t*) { return *free = 1 << 20, in_context(); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (bytes > 1 << 20) return CUDA_ERROR_OUT_OF_MEMORY;
  give(address, std::aligned_alloc(256, (bytes + 255) / 256 * 256));
  return in_context();
}
CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return cuMemAlloc(reinterpret_cast<CUdeviceptr*>(address), bytes);
}
CUresult cuMemFreeHost(void* address) { return std::free(address), in_context(); }
CUresult cuMemFree(CUdeviceptr address) { return cuMemFreeHost(reinterpret_cast<void*>(address)); }
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  if (is_capturing)
    return setting("FAKE_NO_CAPTURE", 0) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
  return std::memcpy(to, reinterpret_cast<void*>(from), bytes), in_context();
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyDtoHAsync(reinterpret_cast<void*>(to), from, bytes, stream);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
  return std::memset(reinterpret_cast<void*>(to), value, bytes), in_context();
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return give(stream, &is_capturing), in_context(); }
CUresult cuStreamDestroy(CUstream) { return in_context(); }
CUresult cuStreamSynchronize(CUstream) {
  return is_capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : in_context();
}
CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode) { return is_capturing = true, in_context(); }
CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  return is_capturing = false, give(graph, &is_capturing);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* runnable, CUgraph graph, unsigned long long) {
  return give(runnable, graph);
}
CUresult cuGraphLaunch(CUgraphExec, CUstream) { return in_context(); }
CUresult cuGraphDestroy(CUgraph) { return in_context(); }
CUresult cuGraphExecDestroy(CUgraphExec) { return in_context(); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (setting("FAKE_NO_LOAD", 0) || std::memcmp(image, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  return give(module, &is_capturing), in_context();
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char*) {
  return give(function, module), in_context();
}
CUresult cuModuleUnload(CUmodule) { return in_context(); }
// A generated kernel's result becomes its numbers of threads and of indices.
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                        unsigned, unsigned, CUstream, void** parameters, void**) {
  if (!function) return CUDA_ERROR_INVALID_HANDLE;
  unsigned* result = *static_cast<unsigned**>(parameters[0]);
  result[0] = blocks * threads;
  result[1] = *static_cast<unsigned*>(parameters[1]);
  return in_context();
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t*) {
  return static_cast<cublasStatus_t>(setting("FAKE_CUBLAS", 0));
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t) { return {}; }
const char* cublasLtGetStatusName(cublasStatus_t) { return "FAKE_STATUS"; }
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t, cudaDataType_t) {
  return give<cublasStatus_t>(made, new Attributes);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return give<cublasStatus_t>(made, new Attributes);
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  return give<cublasStatus_t>(made, new Attributes{{CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                                                   {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                                                   {CUBLASLT_MATRIX_LAYOUT_LD, leading}});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t made) { return destroy(made); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) { return destroy(made); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t made) { return destroy(made); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t of, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set(of, name, value, bytes);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t of,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(of, name, value, bytes);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t of,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t bytes) {
  return set(of, name, value, bytes);
}

// The first of its two choices fails when it is launched.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* choices, int* count) {
  choices[0] = {};
  choices[1] = {.workspaceSize = 100};
  return give<cublasStatus_t>(count, 2);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void*, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void* workspace,
                              size_t workspace_bytes, cudaStream_t) {
  if (workspace_bytes == 0 || reinterpret_cast<uintptr_t>(workspace) % 256 != 0)
    return CUBLAS_STATUS_EXECUTION_FAILED;
  Attributes& how = attributes_of(operation);
  const auto at = [](const void* matrix, void* layout, bool is_transposed, uint64_t row,
                     uint64_t column) -> float& {
    const uint64_t leading = attributes_of(layout)[CUBLASLT_MATRIX_LAYOUT_LD];
    return static_cast<float*>(
        const_cast<void*>(matrix))[is_transposed ? row * leading + column : column * leading + row];
  };
  const bool turns_a = how[CUBLASLT_MATMUL_DESC_TRANSA], turns_b = how[CUBLASLT_MATMUL_DESC_TRANSB];
  const uint64_t depth =
      attributes_of(a_layout)[turns_a ? CUBLASLT_MATRIX_LAYOUT_ROWS : CUBLASLT_MATRIX_LAYOUT_COLS];
  const uint64_t epilogue = how[CUBLASLT_MATMUL_DESC_EPILOGUE];
  for (uint64_t i = 0; i < attributes_of(d_layout)[CUBLASLT_MATRIX_LAYOUT_ROWS]; ++i) {
    for (uint64_t j = 0; j < attributes_of(d_layout)[CUBLASLT_MATRIX_LAYOUT_COLS]; ++j) {
      float sum = *static_cast<const float*>(beta) != 0 ? at(c, d_layout, false, i, j) : 0;
      for (uint64_t k = 0; k < depth; ++k)
        sum += at(a, a_layout, turns_a, i, k) * at(b, b_layout, turns_b, k, j);
      if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        sum += reinterpret_cast<const float*>(how[CUBLASLT_MATMUL_DESC_BIAS_POINTER])[i];
      const bool is_cut = setting("FAKE_LOSES_NAN", 0) ? !(sum > 0) : sum < 0;
      at(d, d_layout, false, i, j) = epilogue & CUBLASLT_EPILOGUE_RELU && is_cut ? 0 : sum;
    }
  }
  return {};
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
