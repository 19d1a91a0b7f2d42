#pragma once

#include "cpu/kernels/simd/targets.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/thread_pool.h"
#include "cpu/backend.h"
#include "ir/print.h"
#include "support/graphs.h"

namespace thaw::core {

// A copy that ends at an unreadable page, so that a kernel which reads past it crashes.
inline Tensor guarded(const Tensor& tensor) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const size_t size = round_up(static_cast<int64_t>(tensor.byte_size()), page) + page;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + size - page, page, PROT_NONE);
  Tensor copy = Tensor::view(tensor.dtype(), tensor.shape(), pages + size - page - tensor.byte_size(),
                             {pages, [size](std::byte* first) { munmap(first, size); }});
  copy_elements(tensor, 0, copy, 0, tensor.size());
  return copy;
}

// Compares the CPU backend with the reference kernels, on every instruction set that this CPU has.
class EveryTarget : public testing::Test, private Observer {
 protected:
  ~EveryTarget() override { hwy::SetSupportedTargetsForTest(0); }

  // Random data in a parameter, or in a constant.
  Val input(Builder& builder, const Shape& shape, float size = 1) {
    return input(builder, random_.floats(shape, -size, size));
  }
  Val input(Builder& builder, const Tensor& values) {
    inputs_.push_back(guarded(values));
    return float_input(builder, values.shape());
  }
  Val constant(Builder& builder, const Shape& shape) {
    return builder.constant(guarded(random_.floats(shape)));
  }

  void check(FunctionRef<Val(Builder&)> body) {
    inputs_.clear();
    const std::unique_ptr<Graph> graph = make_graph([&](Builder& builder) { return Vals{body(builder)}; });
    const Tensor expected = run_plainly(*graph, inputs_)[0];
    for_each_target([&] {
      const Executable executable(graph->clone(), make_cpu_backend());
      const Tensor alone = executable.run(inputs_, {.observer = this})[0];
      EXPECT_TRUE(agree(alone, expected)) << cpu_instruction_set() << "\n" << to_string(*graph);
      EXPECT_TRUE(identical(executable.run(inputs_, {.threads = &pool_})[0], alone)) << to_string(*graph);
    });
  }

  static void for_each_target(FunctionRef<void()> test) {
    static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      test();
    }
  }

  Random random_{2016};
  std::set<std::string_view> kernels_;  // that have run

 private:
  void on_node(const Node& /*node*/, std::string_view kernel, std::span<Tensor* const> /*inputs*/,
               std::span<Tensor* const> /*outputs*/, double /*seconds*/) override {
    kernels_.insert(kernel);
  }

  std::vector<Tensor> inputs_;
  ThreadPool pool_{3};
};

}  // namespace thaw::core
