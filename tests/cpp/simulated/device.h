#pragma once

#include <atomic>

#include "device/device.h"

namespace thaw::core::device::simulated {

// A device that is as unforgiving as a GPU. The host faults if it touches its memory, which starts as NaN; no
// work is done before it is waited for; and work that names memory which is not live fails.
class SimulatedDevice final : public Device {
 public:
  struct Counts {
    std::atomic<int64_t> uploads, downloads, launches, captures, replays, waits, allocations, foreign_waits;
  };

  explicit SimulatedDevice(const DeviceOptions& options = {}) : options(options) {}

  std::string name() const override { return "the simulated device"; }
  size_t free_bytes() const override { return capacity - used_bytes_; }
  std::shared_ptr<void> allocate(size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(size_t bytes) override;
  std::unique_ptr<Stream> make_stream() override;
  void wait_for(uintptr_t /*foreign_stream*/) override { ++counts.foreign_waits; }

  RoutinePtr make(const Launch& launch) override;
  RoutinePtr make(const Chain& chain) override;
  RoutinePtr make(const Convolution& convolution) override;
  RoutinePtr make(const Product& product) override;
  RoutinePtr make(const Attention& attention) override;

  // Where the host finds a buffer's bytes. As on a GPU, the memory of all the process's devices is one.
  static void* resolve(const void* address, size_t bytes);

  const DeviceOptions options;
  size_t capacity = size_t{16} << 30;
  bool can_capture = true;
  Counts counts{};

 private:
  std::atomic<size_t> used_bytes_ = 0;
};

}  // namespace thaw::core::device::simulated
