#include "cpu/kernels/caches.h"

#include <algorithm>
#include <fstream>

namespace thaw::core::cpu {

// sysconf does not know it on Arm.
int64_t second_level_floats() {
  static const int64_t floats = [] {
    int64_t kilobytes = 512;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kilobytes;
    // A larger one is shared by several cores.
    return std::clamp<int64_t>(kilobytes, 256, 2048) * 256;
  }();
  return floats;
}

}  // namespace thaw::core::cpu
