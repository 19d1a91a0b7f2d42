#include "cuda/cublas.h"

#include <cublasLt.h>

#include <algorithm>
#include <array>

namespace thaw::core::device::cuda {
namespace {

// What NVIDIA recommends for Hopper and later; more gains nothing.
constexpr size_t kAmpleWorkspace = 32 << 20;
// For the axes of a batch that one call cannot cover.
constexpr int64_t kMostCalls = 256;

struct CublasLt {
  Library library;
  // NOLINTBEGIN(readability-identifier-naming)
  THAW_IMPORT(cublasLtCreate);
  THAW_IMPORT(cublasLtDestroy);
  THAW_IMPORT(cublasLtGetStatusName);
  THAW_IMPORT(cublasLtMatmul);
  THAW_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  THAW_IMPORT(cublasLtMatmulDescCreate);
  THAW_IMPORT(cublasLtMatmulDescDestroy);
  THAW_IMPORT(cublasLtMatmulDescSetAttribute);
  THAW_IMPORT(cublasLtMatmulPreferenceCreate);
  THAW_IMPORT(cublasLtMatmulPreferenceDestroy);
  THAW_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  THAW_IMPORT(cublasLtMatrixLayoutCreate);
  THAW_IMPORT(cublasLtMatrixLayoutDestroy);
  THAW_IMPORT(cublasLtMatrixLayoutSetAttribute);
  // NOLINTEND(readability-identifier-naming)
};

const CublasLt& lt() {
  static const CublasLt& loaded = *new CublasLt{
      Library("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), how_to_install("cuBLAS"))};
  return loaded;
}

void check_lt(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) lack_memory(call);
  throw FailedCall(
      fmt::format("{} failed with {}; CUBLASLT_LOG_LEVEL=1 makes cuBLASLt say why, or use --device cpu", call,
                  lt().cublasLtGetStatusName(status)));
}

#define THAW_LT(function, ...) check_lt(lt().function(__VA_ARGS__), #function)

using MatrixLayout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;
using Operation = std::shared_ptr<cublasLtMatmulDescOpaque_t>;

size_t width_of(DType dtype) { return dtype == DType::float16 ? 2 : 4; }

MatrixLayout make_layout(const Product& product, const Product::Matrix& matrix,
                         int64_t Product::Axis::* stride, DType dtype) {
  cublasLtMatrixLayout_t raw = nullptr;
  THAW_LT(cublasLtMatrixLayoutCreate, &raw, dtype == DType::float16 ? CUDA_R_16F : CUDA_R_32F, matrix.rows,
          matrix.columns, matrix.leading);
  MatrixLayout layout(raw, lt().cublasLtMatrixLayoutDestroy);
  if (product.batch.empty()) return layout;
  const auto count = static_cast<int32_t>(product.batch[0].count);
  const int64_t offset = product.batch[0].*stride;
  THAW_LT(cublasLtMatrixLayoutSetAttribute, raw, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
  THAW_LT(cublasLtMatrixLayoutSetAttribute, raw, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &offset,
          sizeof offset);
  return layout;
}

uint32_t epilogue_of(const Epilogue& epilogue) {
  if (!epilogue.has_bias) return CUBLASLT_EPILOGUE_DEFAULT;
  if (epilogue.activation == Epilogue::relu) return CUBLASLT_EPILOGUE_RELU_BIAS;
  return epilogue.activation == Epilogue::gelu_tanh ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
}

// It holds the address of the bias, so each launch makes its own.
Operation make_operation(const Product& product, const void* bias) {
  // Only the pedantic type is beyond the environment's power to allow TF32 or emulation.
  const cublasComputeType_t compute =
      product.factors == DType::float32 ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t raw = nullptr;
  THAW_LT(cublasLtMatmulDescCreate, &raw, compute, CUDA_R_32F);
  Operation operation(raw, lt().cublasLtMatmulDescDestroy);
  const auto set = [&](cublasLtMatmulDescAttributes_t name, auto value) {
    THAW_LT(cublasLtMatmulDescSetAttribute, raw, name, &value, sizeof value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{product.a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N});
  set(CUBLASLT_MATMUL_DESC_TRANSB, int32_t{product.b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N});
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product.epilogue));
  if (product.epilogue.has_bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  return operation;
}

// A product in cuBLASLt's descriptors.
struct Problem {
  explicit Problem(const Product& product)
      : product(product),
        a(make_layout(product, product.a, &Product::Axis::a, product.factors)),
        b(make_layout(product, product.b, &Product::Axis::b, product.factors)),
        d(make_layout(product, product.d, &Product::Axis::d, product.result)) {}

  // The alignment of every matrix of a batch.
  uint32_t alignment(int64_t Product::Axis::* stride, DType dtype) const {
    uint64_t bits = kAlignment;
    for (const Product::Axis& axis : product.batch) bits |= axis.*stride * width_of(dtype);
    return static_cast<uint32_t>(bits & -bits);
  }

  Product product;
  MatrixLayout a, b, d;
};

class ProductRoutine final : public CudaRoutine {
 public:
  ProductRoutine(cublasLtHandle_t handle, Problem problem, const cublasLtMatmulHeuristicResult_t& choice)
      : handle_(handle), problem_(std::move(problem)), choice_(choice) {}

  size_t workspace_bytes() const override { return with_room_to_align(choice_.workspaceSize); }

  void launch(CudaStream& stream, std::span<const Buffer> buffers, Buffer workspace) const override {
    const Product& product = problem_.product;
    const Operation operation = make_operation(product, buffers[2].address);
    const float alpha = 1, beta = product.epilogue.has_residual ? 1 : 0;
    for (int64_t call = 0, calls = product.count_calls(); call < calls; ++call) {
      const Product::Axis start = product.start_of(call);
      const auto at = [&](size_t i, int64_t offset, DType dtype) {
        return static_cast<char*>(buffers[i].address) + offset * width_of(dtype);
      };
      char* d = at(4, start.d, product.result);
      const char* c = product.epilogue.has_residual ? at(3, start.d, product.result) : d;
      THAW_LT(cublasLtMatmul, handle_, operation.get(), &alpha, at(0, start.a, product.factors),
              problem_.a.get(), at(1, start.b, product.factors), problem_.b.get(), &beta, c, problem_.d.get(),
              d, problem_.d.get(), &choice_.algo, aligned(workspace), choice_.workspaceSize, stream.handle());
    }
  }

 private:
  cublasLtHandle_t handle_;
  Problem problem_;
  cublasLtMatmulHeuristicResult_t choice_;
};

}  // namespace

Cublas::Cublas(const Gpu& gpu) : gpu_(gpu) {
  cublasLtHandle_t handle = nullptr;
  THAW_LT(cublasLtCreate, &handle);
  handle_ = handle;
}

Cublas::~Cublas() {
  release(gpu_, [&] { lt().cublasLtDestroy(static_cast<cublasLtHandle_t>(handle_)); });
}

void Cublas::offer(const Product& product, FunctionRef<bool(const RoutinePtr&)> accept) const {
  if (product.count_calls() > kMostCalls) return;
  const Problem problem(product);
  cublasLtMatmulPreference_t raw = nullptr;
  THAW_LT(cublasLtMatmulPreferenceCreate, &raw);
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference(raw,
                                                                     lt().cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    THAW_LT(cublasLtMatmulPreferenceSetAttribute, raw, name, &value, sizeof value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         uint64_t{std::min(kAmpleWorkspace, less_room_to_align(gpu_.workspace_limit))});
  // The other ways of splitting a sum add its parts in the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.alignment(&Product::Axis::a, product.factors));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.alignment(&Product::Axis::b, product.factors));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.alignment(&Product::Axis::d, product.result));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.alignment(&Product::Axis::d, product.result));

  // The heuristics take the alignment of the bias from its address, which they do not follow.
  const Operation operation = make_operation(product, reinterpret_cast<const void*>(kAlignment));
  const auto handle = static_cast<cublasLtHandle_t>(handle_);
  std::array<cublasLtMatmulHeuristicResult_t, 3> choices{};
  int count = 0;
  const cublasStatus_t status = lt().cublasLtMatmulAlgoGetHeuristic(
      handle, operation.get(), problem.a.get(), problem.b.get(), problem.d.get(), problem.d.get(), raw,
      static_cast<int>(choices.size()), choices.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return;
  check_lt(status, "cublasLtMatmulAlgoGetHeuristic");
  for (const cublasLtMatmulHeuristicResult_t& choice : std::span(choices).first(count)) {
    if (choice.state == CUBLAS_STATUS_SUCCESS &&
        accept(std::make_shared<ProductRoutine>(handle, problem, choice)))
      return;
  }
}

}  // namespace thaw::core::device::cuda
