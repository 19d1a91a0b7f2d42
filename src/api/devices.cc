#include "api/devices.h"

#include <charconv>

#include "base/text.h"
#include "device/module.h"

namespace thaw::core {

std::optional<int> cuda_ordinal(std::string_view name) {
  if (name == "cpu") return std::nullopt;
  if (name == "cuda") return 0;
  constexpr std::string_view kNumbered = "cuda:";
  if (name.starts_with(kNumbered)) {
    int ordinal = 0;
    const auto [end, error] = std::from_chars(name.data() + kNumbered.size(), name.end(), ordinal);
    if (error == std::errc() && end == name.end() && ordinal >= 0) return ordinal;
  }
  fail("there is no device {}; use cpu, cuda or cuda:N", quote(name));
}

std::shared_ptr<device::Context> open_device(int ordinal, std::optional<size_t> workspace) {
  device::DeviceOptions options{ordinal};
  if (workspace) options.workspace_limit = *workspace;
  return std::make_shared<device::Context>(device::open_cuda(options));
}

}  // namespace thaw::core
