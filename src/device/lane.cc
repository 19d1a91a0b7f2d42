#include "device/lane.h"

#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "device/arena.h"
#include "device/command_list.h"

namespace thaw::core::device {
namespace {

constexpr size_t kMostListed = 2048;       // after which the device starts on them
constexpr size_t kMostUnwaited = 1 << 16;  // commands
constexpr size_t kMostStaged = 256 << 20;  // bytes
constexpr size_t kLeastChunk = 1 << 20;    // of staging memory
constexpr size_t kMostFaults = 1024;       // between waits
constexpr size_t kMostFaultsOfNode = 64;

// Pinned memory for copies that are under way. Like the arena, it gives the same addresses every time.
class Staging {
 public:
  std::byte* take(size_t exact, Memory& memory) {
    const size_t bytes = round_up(static_cast<int64_t>(exact), 256);
    if (used_ > 0 && used_ + bytes > chunks_[current_].bytes) {
      ++current_;
      used_ = 0;
    }
    if (current_ == chunks_.size()) chunks_.emplace_back();
    Chunk& chunk = chunks_[current_];
    if (const size_t size = std::max(bytes, kLeastChunk); chunk.bytes < size)
      chunk = {memory.allocate_pinned(size), size};
    taken_ += bytes;
    return static_cast<std::byte*>(chunk.memory.get()) + std::exchange(used_, used_ + bytes);
  }
  size_t taken() const { return taken_; }
  void rewind() { current_ = used_ = taken_ = 0; }

 private:
  struct Chunk {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  std::vector<Chunk> chunks_;
  size_t current_ = 0;
  size_t used_ = 0;  // of the current chunk
  size_t taken_ = 0;
};

// One core copies more slowly than a GPU's link does.
void copy_on_host(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kPiece = 256 << 10;
  parallel_for(ceil_div(static_cast<int64_t>(bytes), kPiece), [&](int64_t piece) {
    const size_t offset = piece * kPiece;
    std::memcpy(to + offset, from + offset, std::min(kPiece, bytes - offset));
  });
}

struct alignas(kAlignment) Flag {
  int32_t is_set;
};

}  // namespace

struct Lane::Parts {
  explicit Parts(std::shared_ptr<Memory> shared) : memory(std::move(shared)) {}

  void* address_of(const Tensor& tensor) {
    if (!is_on_device(tensor)) panic("a kernel was given {} on the host", tensor);
    void* address = const_cast<std::byte*>(tensor.bytes());
    if (!arena->contains(address)) held.push_back(tensor.owner());
    return address;
  }

  void enqueue() {
    if (listed.size() == 0) return;
    if (const uint64_t now = memory->generation(); std::exchange(generation, now) != now) replayer.retire();
    unwaited += listed.size();
    replayer.enqueue(std::exchange(listed, {}), *stream);
  }

  bool is_idle() const { return listed.size() == 0 && unwaited == 0; }
  Flag& flag(size_t i) const { return static_cast<Flag*>(flags.get())[i]; }

  std::shared_ptr<Memory> memory;
  std::unique_ptr<Stream> stream = memory->device().make_stream();
  std::shared_ptr<Arena> arena = std::make_shared<Arena>(memory);
  Staging staging;
  CommandList listed;
  Replayer replayer;
  uint64_t generation = 0;
  size_t unwaited = 0;
  std::vector<std::shared_ptr<const void>> held;  // memory outside the arena that listed work uses
  std::shared_ptr<void> flags = memory->allocate_pinned(sizeof(Flag) * (kMostFaults + kMostFaultsOfNode));
  std::vector<std::function<std::string()>> faults;  // one for each flag in use
  std::vector<Buffer> buffers;                       // kept for its capacity
};

Lane::Lane(std::shared_ptr<Memory> memory) : parts_(std::make_unique<Parts>(std::move(memory))) {}

Lane::~Lane() {
  try {
    if (parts_->unwaited > 0) parts_->stream->synchronize();
  } catch (const Error&) {
    return;  // the run that left this work has failed already, with its own message
  }
}

Tensor Lane::allocate(DType dtype, const Shape& shape) { return parts_->arena->allocate(dtype, shape); }

void Lane::launch(const RoutinePtr& routine, std::span<const Tensor> buffers) {
  parts_->buffers.clear();
  for (const Tensor& tensor : buffers) {
    parts_->buffers.push_back(tensor ? Buffer{parts_->address_of(tensor), tensor.byte_size()} : Buffer{});
  }
  const size_t bytes = routine->workspace_bytes();
  Tensor workspace = bytes > 0 ? allocate(DType::uint8, {static_cast<int64_t>(bytes)}) : Tensor();
  parts_->listed.launch(routine, parts_->buffers, {workspace.bytes(), bytes});
}

void Lane::copy(const Tensor& to, const Tensor& from) {
  const size_t bytes = from.byte_size();
  if (bytes > to.byte_size()) panic("{} cannot be copied into {}", from, to);
  if (bytes == 0) return;
  if (is_on_device(from)) return parts_->listed.copy(parts_->address_of(to), parts_->address_of(from), bytes);
  std::byte* staged = parts_->staging.take(bytes, *parts_->memory);
  copy_on_host(staged, from.bytes(), bytes);
  parts_->listed.copy(parts_->address_of(to), staged, bytes);
}

Tensor Lane::upload(const Tensor& host) {
  Tensor tensor = allocate(host.dtype(), host.shape());
  copy(tensor, host);
  return tensor;
}

Tensor Lane::download(const Tensor& tensor) {
  Tensor copy = tensor;
  download_all({&copy, 1});
  return copy;
}

void Lane::download_all(std::span<Tensor> tensors) {
  std::vector<std::pair<Tensor*, const std::byte*>> arrivals;
  for (Tensor& tensor : tensors) {
    if (!is_on_device(tensor)) continue;
    if (const size_t bytes = tensor.byte_size(); bytes > 0) {
      std::byte* staged = parts_->staging.take(bytes, *parts_->memory);
      parts_->listed.copy(staged, parts_->address_of(tensor), bytes);
      arrivals.emplace_back(&tensor, staged);
    }
    tensor = Tensor::allocate(tensor.dtype(), tensor.shape());
  }
  if (!arrivals.empty()) wait();
  for (const auto& [tensor, staged] : arrivals) copy_on_host(tensor->bytes(), staged, tensor->byte_size());
}

void Lane::wait() {
  Parts& parts = *parts_;
  if (parts.is_idle()) return;
  parts.enqueue();
  parts.stream->synchronize();
  parts.unwaited = 0;
  parts.replayer.trim();
  parts.held.clear();
  parts.staging.rewind();
  for (size_t i = 0; i < parts.faults.size(); ++i) {
    if (parts.flag(i).is_set) throw FlaggedFault{parts.faults[i]()};
  }
}

void Lane::wait_for_faults() {
  if (!parts_->faults.empty()) wait();
}

Tensor Lane::fault(std::function<std::string()> describe) {
  if (parts_->faults.size() == kMostFaults + kMostFaultsOfNode) panic("a kernel has taken too many flags");
  Flag& flag = parts_->flag(parts_->faults.size()) = {0};
  parts_->faults.push_back(std::move(describe));
  return device_tensor(DType::int32, {}, &flag, [] {});
}

void Lane::copy_out(const Tensor& to, const Tensor& tensor) {
  parts_->enqueue();
  copy(to, tensor);
  parts_->enqueue();
}

Tensor Lane::take_in(const Tensor& foreign) {
  Tensor tensor = allocate(foreign.dtype(), foreign.shape());
  copy_out(tensor, foreign);
  return tensor;
}

Tensor Lane::hand_out(const Tensor& tensor) {
  Tensor result = parts_->memory->allocate_result(tensor.dtype(), tensor.shape());
  copy_out(result, tensor);
  return result;
}

void Lane::begin_step() {
  Parts& parts = *parts_;
  if (parts.listed.size() >= kMostListed) parts.enqueue();
  if (parts.unwaited >= kMostUnwaited || parts.staging.taken() >= kMostStaged ||
      parts.faults.size() >= kMostFaults) {
    wait();
  }
  if (parts.is_idle()) parts.faults.clear();
}

void Lane::tidy() {
  parts_->faults.clear();
  parts_->arena->consolidate();
}

}  // namespace thaw::core::device
