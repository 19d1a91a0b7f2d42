#pragma once

#include <memory>

namespace thaw::core::cpu {

// Uninitialised memory for packed weights, starting on a cache line. Faulting pages in is most of the time to
// a first answer, so blocks share pages, which the current threads fault in side by side.
std::shared_ptr<void> allocate_weights(size_t bytes);

}  // namespace thaw::core::cpu
