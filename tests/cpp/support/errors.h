#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace thaw::core {

// EXPECT_THAT([&] { ... }, fails_with("words"))
inline auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
}

}  // namespace thaw::core
