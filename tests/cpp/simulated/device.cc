#include "simulated/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "simulated/chains.h"
#include "simulated/host_routine.h"
#include "simulated/own_kernels.h"

namespace thaw::core::device::simulated {
namespace {

constexpr int kPoison = 0xff;  // NaN as any float, and -1 as any index

class LiveMemory {
 public:
  struct Block {
    std::byte* storage;
    size_t bytes;
    bool is_pinned;
  };

  static LiveMemory& all() {
    static auto* memory = new LiveMemory;
    return *memory;
  }

  std::shared_ptr<void> add(size_t bytes, bool is_pinned, std::function<void()> on_release) {
    const std::shared_ptr<void> storage = map(bytes, PROT_READ | PROT_WRITE);
    std::memset(storage.get(), kPoison, bytes);
    const std::shared_ptr<void> address = is_pinned ? storage : map(bytes, PROT_NONE);
    const std::lock_guard lock(mutex_);
    blocks_[address.get()] = {static_cast<std::byte*>(storage.get()), bytes, is_pinned};
    return {address.get(), [this, storage, address, on_release = std::move(on_release)](void* first) {
              on_release();
              const std::lock_guard inner(mutex_);
              blocks_.erase(first);
            }};
  }

  // From the address on.
  Block find(const void* address, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (auto next = blocks_.upper_bound(address); next != blocks_.begin()) {
      const auto& [first, block] = *--next;
      const size_t offset = static_cast<const std::byte*>(address) - static_cast<const std::byte*>(first);
      if (offset + bytes <= block.bytes) return {block.storage + offset, bytes, block.is_pinned};
    }
    panic("the device was given {} bytes that are neither its own nor pinned", bytes);
  }

 private:
  static std::shared_ptr<void> map(size_t bytes, int access) {
    void* pages = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) panic("cannot map {} bytes", bytes);
    return {pages, [bytes](void* mapped) { munmap(mapped, bytes); }};
  }

  std::mutex mutex_;
  std::map<const void*, Block> blocks_;
};

using Work = std::vector<std::function<void()>>;

thread_local bool is_capturing = false;

void forbid_in_capture(std::string_view what) {
  if (is_capturing) panic("a capture was broken by {}", what);
}

class SimulatedStream final : public Stream {
 public:
  explicit SimulatedStream(SimulatedDevice& device) : device(device) {}

  void copy(void* to, const void* from, size_t bytes) override {
    work.emplace_back([this, to, from, bytes] {
      const LiveMemory::Block target = LiveMemory::all().find(to, bytes);
      const LiveMemory::Block source = LiveMemory::all().find(from, bytes);
      if (target.storage < source.storage + bytes && source.storage < target.storage + bytes)
        panic("the two sides of a copy overlap");
      std::memcpy(target.storage, source.storage, bytes);
      device.counts.uploads += source.is_pinned;
      device.counts.downloads += target.is_pinned;
    });
  }

  void synchronize() override {
    forbid_in_capture("a wait");
    ++device.counts.waits;
    for (const auto& step : std::exchange(work, {})) step();
  }

  std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) override;

  SimulatedDevice& device;
  Work work;
};

class SimulatedRecording final : public Recording {
 public:
  explicit SimulatedRecording(Work work) : work_(std::move(work)) {}

  void replay(Stream& stream) const override {
    auto& simulated = dynamic_cast<SimulatedStream&>(stream);
    ++simulated.device.counts.replays;
    simulated.work.insert(simulated.work.end(), work_.begin(), work_.end());
  }

 private:
  Work work_;
};

std::unique_ptr<Recording> SimulatedStream::capture(FunctionRef<void()> enqueue) {
  if (!device.can_capture) return nullptr;
  ++device.counts.captures;
  Work earlier = std::exchange(work, {});
  is_capturing = true;
  enqueue();
  is_capturing = false;
  return std::make_unique<SimulatedRecording>(std::exchange(work, std::move(earlier)));
}

Buffer on_host(const Buffer& buffer) {
  if (!buffer.address) return buffer;
  if (reinterpret_cast<uintptr_t>(buffer.address) % kAlignment != 0)
    panic("a routine's buffer is not aligned");
  return {SimulatedDevice::resolve(buffer.address, buffer.bytes), buffer.bytes};
}

}  // namespace

void HostRoutine::enqueue(Stream& stream, std::span<const Buffer> buffers, Buffer workspace) const {
  auto& simulated = dynamic_cast<SimulatedStream&>(stream);
  simulated.work.emplace_back(
      [this, &simulated, given = std::vector(buffers.begin(), buffers.end()), workspace] {
        ++simulated.device.counts.launches;
        std::vector<Buffer> resolved(given.size());
        std::ranges::transform(given, resolved.begin(), on_host);
        const Buffer scratch = on_host(workspace);
        if (scratch.address) std::memset(scratch.address, kPoison, scratch.bytes);
        run(resolved, scratch);
      });
}

void* SimulatedDevice::resolve(const void* address, size_t bytes) {
  return LiveMemory::all().find(address, bytes).storage;
}

std::shared_ptr<void> SimulatedDevice::allocate(size_t bytes) {
  forbid_in_capture("an allocation");
  if (bytes > free_bytes()) return nullptr;
  ++counts.allocations;
  used_bytes_ += bytes;
  return LiveMemory::all().add(bytes, false, [this, bytes] { used_bytes_ -= bytes; });
}

std::shared_ptr<void> SimulatedDevice::allocate_pinned(size_t bytes) {
  forbid_in_capture("an allocation");
  ++counts.allocations;
  return LiveMemory::all().add(bytes, true, [] {});
}

std::unique_ptr<Stream> SimulatedDevice::make_stream() { return std::make_unique<SimulatedStream>(*this); }

RoutinePtr SimulatedDevice::make(const Launch& launch) { return make_own_kernel(launch); }
RoutinePtr SimulatedDevice::make(const Chain& chain) { return make_chain(chain); }

}  // namespace thaw::core::device::simulated
