#include "device/backend.h"

#include "cpu/backend.h"
#include "device/executor.h"
#include "device/phases.h"

namespace thaw::core {
namespace {

class DeviceBackend : public Backend {
 public:
  explicit DeviceBackend(std::shared_ptr<device::Context> context) : context_(std::move(context)) {}

  std::vector<Rules> phases() const override { return device::phases(); }

  // For the nodes that run on the host. A fast kernel might look at operands that are on the device.
  Kernel choose_kernel(const KernelSite& site) const override {
    return device::untouched_operands(site.node) != 0 ? Kernel{} : host_->choose_kernel(site);
  }

  bool uses_host_arena() const override { return false; }

  std::unique_ptr<Executor> make_executor(const Program& program, const BufferPool& pool) const override {
    if (!context_) panic("no device has been opened");
    return std::make_unique<device::DeviceExecutor>(program, *this, pool, *context_);
  }

 private:
  std::shared_ptr<device::Context> context_;
  std::shared_ptr<const Backend> host_ = make_cpu_backend();
};

}  // namespace

std::shared_ptr<const Backend> make_device_backend(std::shared_ptr<device::Context> context) {
  return std::make_shared<DeviceBackend>(std::move(context));
}

}  // namespace thaw::core
