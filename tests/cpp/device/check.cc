#include "device/check.h"

#include <cstdlib>

#include "base/convert.h"
#include "device/backend.h"
#include "device/module.h"
#include "device/placement.h"
#include "ir/print.h"
#include "ops/list.h"

namespace thaw::core::device {
namespace {

struct KernelNames : Observer {
  void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> /*inputs*/,
               std::span<Tensor* const> outputs, double /*seconds*/) override {
    names.emplace(kernel);
    if (kernel != "cpu" || untouched_operands(node) != 0 || node.is(op::list_new)) return;
    auto found = placements.find(&node.graph());
    if (found == placements.end()) {
      const Graph* outermost = &node.graph();
      while (outermost->parent()) outermost = &outermost->parent()->graph();
      found = placements.emplace(&node.graph(), Placement(*outermost)).first;
    }
    const Place place = found->second.place(node);
    const bool is_counter = place == Place::fewer_copies && outputs[0]->size() == 1;
    if (place != Place::shape_arithmetic && !is_counter) on_host += node.describe() + "\n";
  }

  std::set<std::string> names;
  std::map<const Graph*, Placement> placements;
  std::string on_host;
};

Tensor comparable(const Tensor& tensor) {
  return tensor.dtype() == DType::float16 ? convert(tensor, DType::float32) : tensor;
}

}  // namespace

bool tests_a_gpu() {
  const char* chosen = std::getenv("THAW_TEST_DEVICE");
  return chosen && std::string_view(chosen) == "cuda";
}

std::shared_ptr<Device> test_device() {
  if (!tests_a_gpu()) return std::make_shared<simulated::SimulatedDevice>();
  static const auto* gpu = new std::shared_ptr(open_cuda({}));
  return *gpu;
}

std::unique_ptr<Executable> on_device(std::unique_ptr<Graph> graph, std::shared_ptr<Device> device) {
  return std::make_unique<Executable>(std::move(graph),
                                      make_device_backend(std::make_shared<Context>(std::move(device))));
}

std::set<std::string> check(FunctionRef<Vals(Builder&)> body, Check options) {
  std::unique_ptr<Graph> graph = make_graph(body);
  std::vector<Tensor>& inputs = options.inputs;
  Random random(1);
  for (size_t i = inputs.size(); i < graph->parameters().size(); ++i) {
    const Type& type = graph->parameter(i)->type;
    Shape shape;
    for (const int64_t dim : type.shape) shape.push_back(dim == kUnknown ? 3 : dim);
    inputs.push_back(convert(random.floats(shape, -4, 4), type.dtype));
  }
  const std::vector<Tensor> wanted = run_plainly(*graph, inputs);
  const auto executable = on_device(std::move(graph), options.device ? options.device : test_device());

  // An observer waits after every node, so only the runs without one show whether the waits suffice.
  KernelNames observer;
  const int runs = options.runs > 0 ? options.runs : tests_a_gpu() ? 3 : 1;
  for (int run = 0; run <= runs; ++run) {
    const std::vector<Tensor> got = executable->run(inputs, {.observer = run == runs ? &observer : nullptr});
    for (size_t i = 0; i < wanted.size(); ++i) {
      EXPECT_EQ(got[i].dtype(), wanted[i].dtype());
      EXPECT_TRUE(agree(comparable(got[i]), comparable(wanted[i]), options.tolerance))
          << "result " << i << " of run " << run << "\n"
          << to_string(executable->graph());
    }
    if (testing::Test::HasFailure()) break;
  }
  EXPECT_TRUE(options.may_use_host || observer.on_host.empty())
      << "on the host:\n"
      << observer.on_host << to_string(executable->graph());
  return observer.names;
}

}  // namespace thaw::core::device
