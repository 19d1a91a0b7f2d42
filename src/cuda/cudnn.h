#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <span>
#include <vector>

#include "cuda/library.h"
#include "device/device.h"
#include "device/library_work.h"

// cuDNN's graph interface: from a description to execution plans.

namespace thaw::core::device::cuda {

struct Cudnn {
  Library library;
  // NOLINTBEGIN(readability-identifier-naming)
  THAW_IMPORT(cudnnBackendCreateDescriptor);
  THAW_IMPORT(cudnnBackendDestroyDescriptor);
  THAW_IMPORT(cudnnBackendExecute);
  THAW_IMPORT(cudnnBackendFinalize);
  THAW_IMPORT(cudnnBackendGetAttribute);
  THAW_IMPORT(cudnnBackendSetAttribute);
  THAW_IMPORT(cudnnCreate);
  THAW_IMPORT(cudnnDestroy);
  THAW_IMPORT(cudnnGetErrorString);
  THAW_IMPORT(cudnnGetVersion);
  THAW_IMPORT(cudnnSetStream);
  // NOLINTEND(readability-identifier-naming)
};

const Cudnn& cudnn();
void check(cudnnStatus_t status, std::string_view call);

class Descriptor {
 public:
  // Thrown when cuDNN has nothing for what is described.
  struct Declined {
    cudnnStatus_t status;
    std::string_view call;
  };

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                  const void* values);
  template <typename T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  // It keeps the other alive.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) {
    return set_all(name, {&other, 1});
  }
  Descriptor& set_all(cudnnBackendAttributeName_t name, std::span<const Descriptor> others);

  Descriptor& finalize();

  // Gives the number of values that there are.
  size_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t room,
             void* values) const;
  std::vector<Descriptor> get_all(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                  size_t most) const;

  cudnnBackendDescriptor_t raw() const { return shared_->raw; }

 private:
  struct Shared {
    ~Shared();
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<Shared>> parts;
  };
  std::shared_ptr<Shared> shared_;
};

// Which GPU plans are for: the handle's, or without one, that which the properties describe.
struct Target {
  cudnnHandle_t handle = nullptr;
  const Descriptor* properties = nullptr;
  size_t workspace_limit = 0;
};

// A tensor's unique ID is its position among the description's buffers, plus one. Attention's scale follows
// them, and is a float on the host.
struct Plan {
  Descriptor descriptor;
  size_t workspace_bytes;
  bool uses_tensor_cores;
};

// These offer the plans that keep Thaw's promises, the likely fastest first, until `accept` takes one.
void offer_plans(const Convolution& convolution, const Target& target, FunctionRef<bool(const Plan&)> accept);
void offer_plans(const Attention& attention, const Target& target, FunctionRef<bool(const Plan&)> accept);

}  // namespace thaw::core::device::cuda
