#pragma once

namespace thaw::core {

// AddressSanitizer sees a stray access only if each tensor is an allocation of its own, of its exact size.
#ifdef THAW_SANITIZE
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

}  // namespace thaw::core
