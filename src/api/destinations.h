#pragma once

#include "api/signature.h"

// A caller's own memory for the outputs of a run: a borrowed or an empty Tensor for each output, or no list.

namespace thaw::core {

namespace device {
class Context;
}

// Fails on one that cannot be its output, or that overlaps another. Gives those that a kernel may write to,
// which are all that overlap no feed.
std::vector<Tensor> check_destinations(const Signature& signature, std::span<const Tensor> destinations,
                                       std::span<const Tensor> feeds);

// Moves each result to its destination, unless it lies there already.
void deliver(const Signature& signature, std::span<const Tensor> destinations, std::vector<Tensor>& results,
             device::Context* context);

}  // namespace thaw::core
