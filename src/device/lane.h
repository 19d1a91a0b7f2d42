#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/memory.h"

namespace thaw::core::device {

// What a wait throws for a fault flag. It is no Error, so that the node that happens to wait is not blamed.
struct FlaggedFault {
  std::string message;
};

// A stream with its arena and its staging memory, which one run borrows. A device's Tensor has an address
// that the host must not follow; `reshaped`, `subrange` and `row` work on it, and nothing else that reads.
//
// Work is listed, and enqueued when something waits. A list that has been seen before, address for address,
// is captured and from then on replayed as one graph.
class Lane {
 public:
  explicit Lane(std::shared_ptr<Memory> memory);
  ~Lane();

  // Uninitialised. It may be let go of as soon as its last use is listed, and must be before the run ends.
  Tensor allocate(DType dtype, const Shape& shape);
  // Each buffer is an aligned tensor of the device, a fault flag, or an empty Tensor for a null one.
  void launch(const RoutinePtr& routine, std::span<const Tensor> buffers);
  void launch(const RoutinePtr& routine, std::initializer_list<Tensor> buffers) {
    launch(routine, std::span(buffers.begin(), buffers.size()));
  }
  // As many bytes as `from` has, which may be on the host, to the start of `to`.
  void copy(const Tensor& to, const Tensor& from);
  Tensor upload(const Tensor& host);
  // These wait.
  Tensor download(const Tensor& tensor);
  void download_all(std::span<Tensor> tensors);
  void wait();
  void wait_for_faults();  // only if a flag may yet be set

  // A pinned int32 zero. If it is set by the next wait, that fails with what `describe` gives.
  Tensor fault(std::function<std::string()> describe);
  // Copies between the arena and device memory that is another on every run, and so outside any graph.
  Tensor take_in(const Tensor& foreign);
  Tensor hand_out(const Tensor& tensor);  // valid after the next wait, and for as long as it is held
  void copy_out(const Tensor& to, const Tensor& tensor);

  // Before each node: keeps what is listed and staged within bounds.
  void begin_step();
  // After the last wait of a run.
  void tidy();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace thaw::core::device
