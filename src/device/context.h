#pragma once

#include <memory>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "device/lane.h"
#include "device/weights.h"

namespace thaw::core::device {

// All that one model has on a device. Any thread may call it.
class Context {
 public:
  explicit Context(std::shared_ptr<Device> device)
      : memory_(std::make_shared<Memory>(std::move(device))), weights_(memory_) {}

  Device& device() const { return memory_->device(); }
  Memory& memory() const { return *memory_; }
  Weights& weights() { return weights_; }
  // Lends `work` a lane that nobody else has, and waits for what it has listed.
  void with_lane(FunctionRef<void(Lane&)> work);
  // The tensor itself if it is there already.
  Tensor on_host(Tensor tensor);

 private:
  std::shared_ptr<Memory> memory_;
  Weights weights_;
  ForkSafeMutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace thaw::core::device
