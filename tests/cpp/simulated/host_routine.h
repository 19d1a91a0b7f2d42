#pragma once

#include "device/device.h"

namespace thaw::core::device::simulated {

// A routine of the simulated device, which runs it on the host when its stream is waited for.
class HostRoutine : public Routine {
 public:
  void enqueue(Stream& stream, std::span<const Buffer> buffers, Buffer workspace) const final;
  // The buffers have been checked to lie in live memory, and are at addresses that the host may follow.
  virtual void run(std::span<const Buffer> buffers, Buffer workspace) const = 0;
};

}  // namespace thaw::core::device::simulated
