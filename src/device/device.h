#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/function_ref.h"

// All that Thaw asks of an accelerator's module. It knows no graph and no Tensor, and fails by throwing
// Error.

namespace thaw::core::device {

// Every buffer that a routine is given starts at a multiple of this.
constexpr size_t kAlignment = 16;

// Memory of the device, which the host must not touch, or pinned memory, which both may.
struct Buffer {
  void* address = nullptr;
  size_t bytes = 0;
  bool operator==(const Buffer& other) const = default;
};

class Stream;
struct Chain;   // device/chain.h
struct Launch;  // device/launch.h
// device/library_work.h
struct Convolution;
struct Product;
struct Attention;

// One piece of work for fixed shapes. It never changes, and several streams may enqueue it at once.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual size_t workspace_bytes() const { return 0; }
  // The buffers are in the order that its description gives, and the workspace holds anything. It may be
  // called during a capture, though never for the first time, so it neither allocates nor waits.
  virtual void enqueue(Stream& stream, std::span<const Buffer> buffers, Buffer workspace) const = 0;
};

using RoutinePtr = std::shared_ptr<const Routine>;

// Captured work, with the addresses that it had.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay(Stream& stream) const = 0;
};

// Work that runs in order, some time before `synchronize` returns. One thread uses it at a time, but not
// always the same one.
class Stream {
 public:
  virtual ~Stream() = default;
  // Each side is device memory or pinned memory, with any alignment.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void synchronize() = 0;
  // Records what `enqueue` puts on this stream, without running it. Null if it cannot be captured; then
  // nothing was enqueued, and the stream is as it was.
  virtual std::unique_ptr<Recording> capture(FunctionRef<void()> enqueue) = 0;
};

// Any thread may call it. It outlives all that it makes.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;  // such as "NVIDIA H100"
  virtual size_t free_bytes() const = 0;

  // At a multiple of 256 bytes; null when there is too little. No enqueued work may use what is let go of.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::shared_ptr<void> allocate_pinned(size_t bytes) = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  // Returns once another library's stream, numbered as in DLPack, has done what it holds now.
  virtual void wait_for(uintptr_t foreign_stream) = 0;

  // One of Thaw's own kernels. It is cheap enough to call on every run.
  virtual RoutinePtr make(const Launch& launch) = 0;
  // A generated kernel, which is compiled once for each source.
  virtual RoutinePtr make(const Chain& chain) = 0;
  // Null if the library declines. The first call for a description takes milliseconds.
  virtual RoutinePtr make(const Convolution& convolution) = 0;
  virtual RoutinePtr make(const Product& product) = 0;
  virtual RoutinePtr make(const Attention& attention) = 0;
};

// What the libraries are asked for. Tests ask for less, to reach what is there for when they decline.
enum class Libraries : uint8_t { all, bare, none };

struct DeviceOptions {
  int ordinal = 0;
  size_t workspace_limit = size_t{1} << 30;  // for one routine
  Libraries libraries = Libraries::all;
};

// What a module exports under this name. `version` is Thaw's, and the module fails unless it is its own too.
constexpr const char* kOpenDevice = "thaw_open_device";
using OpenDevice = Device*(const char* version, const DeviceOptions& options);

}  // namespace thaw::core::device
