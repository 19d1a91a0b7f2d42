#include "device/weights.h"

#include <cstring>
#include <map>

#include "base/fork_safe_mutex.h"
#include "base/mapped_tensor.h"

namespace thaw::core::device {
namespace {

constexpr size_t kPiece = 1 << 20;        // of an upload
constexpr size_t kEntryBytes = 16 << 10;  // what even a scalar counts for
constexpr size_t kBytesPerSweep = 64 << 20;

}  // namespace

struct Weights::Parts {
  struct Entry {
    std::vector<Tensor> sources;
    std::string layout;
    Tensor uploaded;
  };

  Tensor upload(const Tensor& host) {
    if (!stream) stream = memory->device().make_stream();
    if (!staging) staging = memory->allocate_pinned(kPiece);
    std::shared_ptr<void> block = memory->allocate(host.byte_size());
    auto* address = static_cast<std::byte*>(block.get());
    for (size_t done = 0; done < host.byte_size(); done += kPiece) {
      const size_t bytes = std::min(kPiece, host.byte_size() - done);
      std::memcpy(staging.get(), host.bytes() + done, bytes);
      stream->copy(address + done, staging.get(), bytes);
      stream->synchronize();
    }
    return device_tensor(host.dtype(), host.shape(), address, [block = std::move(block)] {});
  }

  // A specialisation has constants of its own, and there may be no end of specialisations.
  void sweep_now_and_then(size_t bytes) {
    added_bytes += bytes + kEntryBytes;
    if (added_bytes < kBytesPerSweep) return;
    added_bytes = 0;
    std::erase_if(entries, [](const auto& entry) { return entry.second.uploaded.owner().use_count() == 1; });
  }

  std::shared_ptr<Memory> memory;
  ForkSafeMutex mutex;
  std::unique_ptr<Stream> stream;
  std::shared_ptr<void> staging;
  std::multimap<const void*, Entry> entries;  // by the address of the first source
  size_t added_bytes = 0;
};

Weights::Weights(std::shared_ptr<Memory> memory) : parts_(std::make_unique<Parts>()) {
  parts_->memory = std::move(memory);
}

Weights::~Weights() = default;

Tensor Weights::get(const std::vector<Tensor>& sources, std::string_view layout,
                    FunctionRef<Tensor()> arrange) {
  const std::lock_guard lock(parts_->mutex);
  const void* key = sources.empty() ? nullptr : sources[0].bytes();
  for (auto [it, end] = parts_->entries.equal_range(key); it != end; ++it) {
    const Parts::Entry& entry = it->second;
    if (entry.layout == layout && std::ranges::equal(entry.sources, sources, identical))
      return entry.uploaded;
  }
  const Tensor arranged = arrange();
  parts_->sweep_now_and_then(arranged.byte_size());
  Parts::Entry entry{{}, std::string(layout), parts_->upload(arranged)};
  for (const Tensor& source : sources) {
    entry.sources.push_back(source ? source.retained() : source);
    if (source) release_if_mapped(source);
  }
  return parts_->entries.emplace(key, std::move(entry))->second.uploaded;
}

}  // namespace thaw::core::device
