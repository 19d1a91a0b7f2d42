#include "device/command_list.h"

#include <utility>

namespace thaw::core::device {
namespace {

constexpr size_t kFewestCaptured = 4;  // launching a graph costs about as much as launching three kernels
constexpr size_t kMostSeen = 256;
// Another thread spoils a capture if it waits for the whole device, as destroying a model does.
constexpr int kMostCaptures = 3;

}  // namespace

void CommandList::launch(RoutinePtr routine, std::span<const Buffer> buffers, Buffer workspace) {
  commands_.push_back({std::move(routine), buffers.size() + 1});
  buffers_.insert(buffers_.end(), buffers.begin(), buffers.end());
  buffers_.push_back(workspace);
}

void CommandList::copy(void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  commands_.push_back({nullptr, 2});
  buffers_.insert(buffers_.end(), {{to, bytes}, {const_cast<void*>(from), bytes}});
}

void CommandList::enqueue(Stream& stream) const {
  std::span<const Buffer> rest = buffers_;
  for (const auto& [routine, count] : commands_) {
    if (routine) {
      routine->enqueue(stream, rest.first(count - 1), rest[count - 1]);
    } else {
      stream.copy(rest[0].address, rest[1].address, rest[0].bytes);
    }
    rest = rest.subspan(count);
  }
}

uint64_t CommandList::hash() const {
  uint64_t sum = 0;
  const auto mix = [&](uint64_t value) { sum = (sum ^ value ^ sum >> 29) * 0x9e3779b97f4a7c15; };
  for (const Command& command : commands_) mix(reinterpret_cast<uintptr_t>(command.routine.get()));
  for (const Buffer& buffer : buffers_) mix(reinterpret_cast<uintptr_t>(buffer.address) + buffer.bytes);
  return sum;
}

void Replayer::enqueue(CommandList list, Stream& stream) {
  if (list.size() < kFewestCaptured) {
    in_flight_.push_back({std::move(list)});
    return in_flight_.back().list.enqueue(stream);
  }
  Seen& seen = seen_[list.hash()];
  if (seen.list != list) {
    in_flight_.push_back(std::exchange(seen, {std::move(list)}));
  } else if (!seen.recording && seen.captures < kMostCaptures) {
    ++seen.captures;
    seen.recording = stream.capture([&] { seen.list.enqueue(stream); });
  }
  seen.last_use = ++clock_;
  if (seen.recording) {
    seen.recording->replay(stream);
  } else {
    seen.list.enqueue(stream);
  }
}

void Replayer::trim() {
  in_flight_.clear();
  if (seen_.size() < 2 * kMostSeen) return;
  std::erase_if(seen_, [&](const auto& entry) { return entry.second.last_use + kMostSeen <= clock_; });
}

void Replayer::retire() {
  for (auto& [hash, seen] : seen_) in_flight_.push_back(std::move(seen));
  seen_.clear();
}

}  // namespace thaw::core::device
