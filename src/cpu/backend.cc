#include "cpu/backend.h"

#include "runtime/backend.h"

namespace thaw::core {
namespace {

class CpuBackend : public Backend {
 public:
  Rules rules() const override { return {}; }
  Kernel choose_kernel(const KernelSite& /*site*/) const override { return {}; }
};

}  // namespace

std::shared_ptr<const Backend> make_cpu_backend() { return std::make_shared<CpuBackend>(); }
std::string cpu_instruction_set() { return "scalar"; }

}  // namespace thaw::core
