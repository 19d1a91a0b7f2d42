#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "device/device.h"

namespace thaw::core::device {

// Work that is yet to be enqueued. Equal lists do the same, so one may stand for the other.
class CommandList {
 public:
  void launch(RoutinePtr routine, std::span<const Buffer> buffers, Buffer workspace);
  void copy(void* to, const void* from, size_t bytes);
  void enqueue(Stream& stream) const;

  size_t size() const { return commands_.size(); }
  uint64_t hash() const;
  bool operator==(const CommandList& other) const = default;

 private:
  struct Command {
    RoutinePtr routine;  // null for a copy
    size_t buffer_count;
    bool operator==(const Command& other) const = default;
  };

  std::vector<Command> commands_;
  std::vector<Buffer> buffers_;  // of each command in turn: to and from, or a routine's and its workspace
};

// Enqueues lists on one stream: the first time command by command, and from the second time on as a graph.
// That finds the static parts of any model, loop bodies too, and can never replay what no longer holds.
class Replayer {
 public:
  // It keeps the list, and so its routines, until `trim`.
  void enqueue(CommandList list, Stream& stream);
  // When the stream is idle. It forgets what has not been used of late.
  void trim();
  // Its graphs will not be replayed again.
  void retire();

 private:
  struct Seen {
    CommandList list;
    std::unique_ptr<Recording> recording;
    int captures = 0;  // that were tried
    uint64_t last_use = 0;
  };

  std::unordered_map<uint64_t, Seen> seen_;  // by hash
  std::vector<Seen> in_flight_;              // the others that the stream may still need
  uint64_t clock_ = 0;
};

}  // namespace thaw::core::device
