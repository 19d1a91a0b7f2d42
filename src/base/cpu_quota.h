#pragma once

#include <cstdint>
#include <string>

namespace thaw::core {

// The smallest CPU quota of this process's control group and those above it, in cores and rounded up; the
// largest int64_t if there is none. `root` is the folder that holds proc/ and sys/.
int64_t cores_in_quota(const std::string& root);

}  // namespace thaw::core
