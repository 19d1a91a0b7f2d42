#pragma once

#include <set>

#include "device/context.h"
#include "simulated/device.h"
#include "support/graphs.h"

namespace thaw::core::device {

// The simulated device, or a GPU if THAW_TEST_DEVICE is "cuda".
std::shared_ptr<Device> test_device();
bool tests_a_gpu();

struct Check {
  // Without them the graph is fed random floats, with 3 for each open dimension.
  std::vector<Tensor> inputs{};
  double tolerance = 2e-5;
  bool may_use_host = false;         // else only shape arithmetic and list ops may run there
  std::shared_ptr<Device> device{};  // in place of test_device()
  int runs = 0;                      // by default 1, and 3 on a GPU, where the last replays a graph
};

// Expects the graph to give on the device what it gives, as it is, on the reference kernels. Returns the
// names of the kernels that ran, with "cpu" for the host's.
std::set<std::string> check(FunctionRef<Vals(Builder&)> body, Check options = {});

std::unique_ptr<Executable> on_device(std::unique_ptr<Graph> graph,
                                      std::shared_ptr<Device> device = test_device());

}  // namespace thaw::core::device
