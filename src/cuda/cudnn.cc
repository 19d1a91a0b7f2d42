#include "cuda/cudnn.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cuda/driver.h"

// The handle's attributes and ReLU's for NaN are deprecated, but every cuDNN 9 takes them and early ones need
// them.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace thaw::core::device::cuda {
namespace {

constexpr size_t kMostConfigurations = 256;
// Not every cuDNN 9 has names for these.
constexpr int kSublibraryLoadingFailed = 1008;
constexpr int kNoteOfEmulationInTf32 = 10;

// Faults of the machine, rather than of one graph or engine.
void check_machine(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) lack_memory(call);
  if (static_cast<int>(status) == kSublibraryLoadingFailed ||
      status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
      status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE) {
    cudnn().library.reject(fmt::format("has parts that are missing or of another version ({})",
                                       cudnn().cudnnGetErrorString(status)));
  }
}

void decline_unless(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  check_machine(status, call);
  throw Descriptor::Declined{status, call};
}

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::float16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

Descriptor start_tensor(int64_t id, DType dtype, const Layout& layout) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, layout.dims)
      .set(CUDNN_ATTR_TENSOR_STRIDES, layout.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kAlignment});
}

Descriptor buffer(int64_t position, DType dtype, const Layout& layout) {
  return start_tensor(position + 1, dtype, layout).finalize();
}

// `other` is null for a function of one operand.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor* other,
                     const Descriptor& y) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (!other)
    function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  if (other) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
      .finalize();
}

Descriptor convolve(const Convolution& c, const Descriptor& y) {
  const Descriptor w = buffer(0, c.dtype, c.w), x = buffer(1, c.dtype, c.x);
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, static_cast<int64_t>(c.strides.size()))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.pads_before)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.pads_after)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.strides)
          .finalize();
  if (c.is_transposed) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, w)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, x)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, y)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

// The precompiled engines match only this order: the residual, the bias in the result's type, and ReLU.
std::vector<Descriptor> operations_of(const Convolution& c) {
  constexpr int64_t kFirstVirtualId = 100;
  const Epilogue& epilogue = c.epilogue;
  int64_t steps_left = epilogue.has_residual + epilogue.has_bias + (epilogue.activation == Epilogue::relu);
  const auto next_result = [&] {
    if (steps_left-- == 0) return buffer(4, c.dtype, c.y);
    return Descriptor(start_tensor(kFirstVirtualId + steps_left, DType::float32, c.y)
                          .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
                          .finalize());
  };
  Descriptor y = next_result();
  std::vector<Descriptor> operations{convolve(c, y)};
  const auto then = [&](cudnnPointwiseMode_t mode, const Descriptor* other) {
    const Descriptor x = std::exchange(y, next_result());
    operations.push_back(pointwise(mode, x, other, y));
  };
  const auto add = [&](const Descriptor& other) { then(CUDNN_POINTWISE_ADD, &other); };

  const int64_t channels = c.y.dims[1];
  Layout bias{std::vector<int64_t>(c.y.dims.size(), 1), std::vector<int64_t>(c.y.dims.size(), channels)};
  std::swap(bias.dims[1], bias.strides[1]);
  if (epilogue.has_residual) add(buffer(3, c.dtype, c.y));
  if (epilogue.has_bias) add(buffer(2, c.dtype, bias));
  if (epilogue.activation == Epilogue::relu) then(CUDNN_POINTWISE_RELU_FWD, nullptr);
  return operations;
}

class Search {
 public:
  enum TensorCores : uint8_t { never, perhaps, always };

  Search(std::span<const Descriptor> operations, const Target& target, FunctionRef<bool(const Plan&)> accept)
      : target_(target), accept_(accept) {
    if (target.handle) graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
    graph_.set_all(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).finalize();
  }

  // Whether a plan was accepted.
  bool offer(cudnnBackendHeurMode_t mode) const {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
    if (target_.properties) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target_.properties);
#endif
    try {
      const size_t count =
          heuristics.finalize().get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
      return count > 0 &&
             std::ranges::any_of(
                 heuristics.get_all(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                    std::min(count, kMostConfigurations)),
                 [&](const Descriptor& configuration) { return offer(configuration); });
    } catch (const Descriptor::Declined&) {
      return false;
    }
  }

  TensorCores tensor_cores = perhaps;
  bool may_compile = false;

 private:
  template <typename Note>
  static uint64_t notes_of(const Descriptor& engine, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type) {
    std::array<Note, 64> notes{};
    uint64_t bits = 0;
    for (const Note note :
         std::span(notes).first(std::min(engine.get(name, type, notes.size(), notes.data()), notes.size())))
      bits |= uint64_t{1} << (note % 64);
    return bits;
  }

  bool offer(const Descriptor& configuration) const try {
    // Transforms round otherwise, and spread a NaN over a whole tile.
    constexpr uint64_t kInexact = 1 << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
                                  1 << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION |
                                  1 << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC | 1 << CUDNN_NUMERICAL_NOTE_FFT |
                                  1 << CUDNN_NUMERICAL_NOTE_WINOGRAD | 1 << kNoteOfEmulationInTf32;
    const Descriptor engine =
        configuration.get_all(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    const uint64_t numerics = notes_of<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                    CUDNN_TYPE_NUMERICAL_NOTE);
    const uint64_t behaviour = notes_of<cudnnBackendBehaviorNote_t>(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                    CUDNN_TYPE_BEHAVIOR_NOTE);
    const bool uses_tensor_cores = numerics >> CUDNN_NUMERICAL_NOTE_TENSOR_CORE & 1;
    const bool compiles = behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1;
    if (numerics & kInexact || tensor_cores == (uses_tensor_cores ? never : always) ||
        (compiles && !may_compile))
      return false;

    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (target_.handle) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
#if CUDNN_VERSION >= 90800
    if (target_.properties) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target_.properties);
#endif
    int64_t workspace = 0;
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .finalize()
        .get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace);
    const auto bytes = static_cast<size_t>(workspace);
    return bytes <= target_.workspace_limit && accept_({plan, bytes, uses_tensor_cores});
  } catch (const Descriptor::Declined&) {
    return false;
  }

  Target target_;
  FunctionRef<bool(const Plan&)> accept_;
  Descriptor graph_{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

}  // namespace

// Not libcudnn.so.9, which only passes calls on to this, and aborts the process if it cannot.
const Cudnn& cudnn() {
  static const Cudnn& loaded = *[] {
    auto all =
        std::make_unique<Cudnn>(Cudnn{Library("cuDNN", "libcudnn_graph.so.9", how_to_install("cuDNN 9"))});
    if (const size_t version = all->cudnnGetVersion(); version / 10000 != 9)
      all->library.reject(fmt::format("has the version {}", version));
    return all.release();
  }();
  return loaded;
}

void check(cudnnStatus_t status, std::string_view call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  check_machine(status, call);
  throw FailedCall(fmt::format(
      "{} failed with {}; CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr make cuDNN say why, or use "
      "--device cpu",
      call, cudnn().cudnnGetErrorString(status)));
}

Descriptor::Shared::~Shared() {
  if (raw) cudnn().cudnnBackendDestroyDescriptor(raw);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : shared_(std::make_shared<Shared>()) {
  check(cudnn().cudnnBackendCreateDescriptor(type, &shared_->raw), "cudnnBackendCreateDescriptor");
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                            const void* values) {
  decline_unless(cudnn().cudnnBackendSetAttribute(raw(), name, type, static_cast<int64_t>(count), values),
                 "cudnnBackendSetAttribute");
  return *this;
}

Descriptor& Descriptor::set_all(cudnnBackendAttributeName_t name, std::span<const Descriptor> others) {
  std::vector<cudnnBackendDescriptor_t> raws;
  for (const Descriptor& other : others) raws.push_back(shared_->parts.emplace_back(other.shared_)->raw);
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raws.size(), raws.data());
}

Descriptor& Descriptor::finalize() {
  decline_unless(cudnn().cudnnBackendFinalize(raw()), "cudnnBackendFinalize");
  return *this;
}

size_t Descriptor::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t room,
                       void* values) const {
  int64_t count = 0;
  decline_unless(
      cudnn().cudnnBackendGetAttribute(raw(), name, type, static_cast<int64_t>(room), &count, values),
      "cudnnBackendGetAttribute");
  return count;
}

std::vector<Descriptor> Descriptor::get_all(cudnnBackendAttributeName_t name,
                                            cudnnBackendDescriptorType_t type, size_t most) const {
  std::vector<Descriptor> all;
  std::vector<cudnnBackendDescriptor_t> raws;
  while (all.size() < most) {
    raws.push_back(all.emplace_back(type).raw());
    all.back().shared_->parts.push_back(shared_);
  }
  const size_t count = std::min(get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, raws.data()), most);
  all.erase(all.begin() + static_cast<ptrdiff_t>(count), all.end());
  return all;
}

void offer_plans(const Convolution& c, const Target& target, FunctionRef<bool(const Plan&)> accept) try {
  const bool is_fused = c.epilogue.has_bias;
  if (!c.has_precompiled_form()) return;
  Search search(operations_of(c), target, accept);
  // Tensor cores round float32 to TF32. In float16, a bare convolution that has them beats a fused one that
  // has not.
  search.tensor_cores = c.dtype == DType::float32 ? Search::never
                        : is_fused                ? Search::always
                                                  : Search::perhaps;
  if (!search.offer(CUDNN_HEUR_MODE_A) && !is_fused) search.offer(CUDNN_HEUR_MODE_FALLBACK);
} catch (const Descriptor::Declined&) {
  // Then there are none.
}

void offer_plans([[maybe_unused]] const Attention& a, [[maybe_unused]] const Target& target,
                 [[maybe_unused]] FunctionRef<bool(const Plan&)> accept) try {
#if CUDNN_VERSION >= 91301
  if (cudnn().cudnnGetVersion() < 91301) return;
  const Descriptor scale = start_tensor(5, DType::float32, {{1, 1, 1, 1}, {1, 1, 1, 1}})
                               .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
                               .finalize();
  const Descriptor operation = Descriptor(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
                                   .set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, buffer(0, DType::float16, a.q))
                                   .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, buffer(1, DType::float16, a.k))
                                   .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, buffer(2, DType::float16, a.v))
                                   .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, buffer(3, DType::float16, a.y))
                                   .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, scale)
                                   .finalize();
  Search search({&operation, 1}, target, accept);
  search.may_compile = true;
  search.offer(CUDNN_HEUR_MODE_A);
#endif
} catch (const Descriptor::Declined&) {
  // Then there are none.
}

}  // namespace thaw::core::device::cuda
