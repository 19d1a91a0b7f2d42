#pragma once

#include "cpu/kernels/simd/targets.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "base/thread_pool.h"
#include "cpu/backend.h"
#include "ir/print.h"
#include "support/graphs.h"

namespace thaw::core {

enum class Guard { after, before };

// A copy that touches an unreadable page, so that a kernel which strays to that side crashes.
inline Tensor guarded(const Tensor& tensor, Guard side = Guard::after) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = round_up(static_cast<int64_t>(tensor.byte_size()), page);
  const size_t size = usable + 2 * page;
  auto* pages = static_cast<std::byte*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + page, usable, PROT_READ | PROT_WRITE);
  const size_t offset = page + (side == Guard::after ? usable - tensor.byte_size() : 0);
  Tensor copy = Tensor::view(tensor.dtype(), tensor.shape(), pages + offset,
                             {pages, [size](std::byte* first) { munmap(first, size); }});
  copy_elements(tensor, 0, copy, 0, tensor.size());
  return copy;
}

// The first result, which is shaped like `expected`, of a run in which it, the inputs and the constants are
// guarded.
inline Tensor run_guarded(const Graph& graph, std::vector<Tensor> inputs, const Tensor& expected, Guard side,
                          RunOptions options) {
  std::unique_ptr<Graph> copy = graph.clone();
  copy->walk([&](const Node& node) {
    if (node.is(op::constant) && is_plain(node.output()->type.dtype))
      node.output()->type.value = guarded(node.output()->type.value, side);
  });
  for (Tensor& input : inputs) input = guarded(input, side);
  Tensor destination = guarded(expected, side);
  std::memset(destination.bytes(), 0xFF, destination.byte_size());
  options.destinations = {&destination, 1};
  const Executable executable(std::move(copy), make_cpu_backend());
  // Kernels keep what they prepared, and must still suit another number of threads.
  if (options.threads) executable.run(inputs, {});
  return executable.run(std::move(inputs), options)[0].clone();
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
    inputs_.push_back(values);
    return float_input(builder, values.shape());
  }
  Val constant(Builder& builder, const Shape& shape) { return builder.constant(random_.floats(shape)); }

  void check(FunctionRef<Val(Builder&)> body) {
    inputs_.clear();
    const std::unique_ptr<Graph> graph = make_graph([&](Builder& builder) { return Vals{body(builder)}; });
    const Tensor expected = run_plainly(*graph, inputs_)[0];
    for_each_target([&] {
      const Tensor alone = run_guarded(*graph, inputs_, expected, Guard::after, {.observer = this});
      EXPECT_TRUE(agree(alone, expected)) << cpu_instruction_set() << "\n" << to_string(*graph);
      const Tensor shared = run_guarded(*graph, inputs_, expected, Guard::before, {.threads = &pool_});
      EXPECT_TRUE(identical(shared, alone)) << to_string(*graph);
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
