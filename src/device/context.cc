#include "device/context.h"

namespace thaw::core::device {

void Context::with_lane(FunctionRef<void(Lane&)> work) {
  std::unique_ptr<Lane> lane;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    lane = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!lane) lane = std::make_unique<Lane>(memory_);
  // A lane whose work has failed is not used again.
  try {
    work(*lane);
    lane->wait();
  } catch (const FlaggedFault& fault) {
    throw Error(Fault::bad_input, fault.message);
  }
  lane->tidy();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(lane));
}

Tensor Context::on_host(Tensor tensor) {
  if (is_on_device(tensor)) with_lane([&](Lane& lane) { tensor = lane.download(tensor); });
  return tensor;
}

}  // namespace thaw::core::device
