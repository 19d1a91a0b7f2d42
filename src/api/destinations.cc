#include "api/destinations.h"

#include "base/text.h"
#include "device/context.h"

namespace thaw::core {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.size() <= 0 || b.size() <= 0) return false;
  return std::less<>()(a.bytes(), b.bytes() + b.byte_size()) &&
         std::less<>()(b.bytes(), a.bytes() + a.byte_size());
}

void require_fit(const Tensor& destination, const ArraySpec& output) {
  if (destination.dtype() == output.dtype && compatible(destination.shape(), output.shape)) return;
  fail("the output {} is {}, and its buffer is {}; give one of exactly that type and shape",
       quote(output.name), describe_type(output), destination);
}

}  // namespace

std::vector<Tensor> check_destinations(const Signature& signature, std::span<const Tensor> destinations,
                                       std::span<const Tensor> feeds) {
  std::vector<Tensor> writable(destinations.size());
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (!destinations[i]) continue;
    require_fit(destinations[i], signature.outputs.at(i));
    const auto overlaps = [&](const Tensor& other) { return overlap(destinations[i], other); };
    if (std::ranges::any_of(destinations.first(i), overlaps)) {
      fail("the buffer of the output {} overlaps that of another", quote(signature.outputs[i].name));
    }
    // A device reads its feeds first, and writes its results last.
    if (device::is_on_device(destinations[i]) || std::ranges::none_of(feeds, overlaps))
      writable[i] = destinations[i];
  }
  return writable;
}

void deliver(const Signature& signature, std::span<const Tensor> destinations, std::vector<Tensor>& results,
             device::Context* context) {
  for (size_t i = 0; i < destinations.size(); ++i) {
    if (!destinations[i]) continue;
    Tensor destination = destinations[i];
    require_fit(destination, {signature.outputs[i].name, results[i].dtype(), results[i].shape()});
    if (results[i].bytes() != destination.bytes()) {
      if (device::is_on_device(destination)) panic("a result has not reached its buffer on the device");
      // A run that was to leave its results on the device was not told of a buffer that overlaps a feed.
      const Tensor result = context ? context->on_host(results[i]) : results[i];
      copy_elements(result, 0, destination, 0, destination.size());
    }
    results[i] = std::move(destination);
  }
}

}  // namespace thaw::core
