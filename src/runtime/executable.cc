#include "runtime/executable.h"

#include <list>

#include "base/denormals.h"
#include "base/fork_safe_mutex.h"
#include "base/thread_pool.h"
#include "rewrite/phases.h"
#include "rewrite/rules.h"
#include "runtime/executor.h"

namespace thaw::core {
namespace {

// Each holds instructions and folded shape constants; weights and working memory are shared.
constexpr size_t kMostSpecialisations = 16;

// A program, with the executors that are not running it now.
struct Variant {
  Variant(std::unique_ptr<Graph> graph, const Backend* backend)
      : program(std::move(graph), !backend || backend->uses_host_arena()) {}

  bool is_made_for(const std::vector<Tensor>& inputs) const {
    return std::ranges::equal(
        program.graph->parameters(), inputs,
        [](const auto& parameter, const Tensor& input) { return parameter->type.shape == input.shape(); });
  }

  Program program;
  std::vector<std::unique_ptr<Executor>> idle;
};

void optimise(Graph& graph, const Backend& backend) {
  std::vector<Rules> phases = backend.phases();
  phases.insert(phases.begin(), portable_rules());
  rewrite_in_phases(graph, phases);
}

void check_inputs(const Graph& graph, const std::vector<Tensor>& inputs) {
  require(inputs.size() == graph.parameters().size(), "the graph takes {} inputs, not {}",
          graph.parameters().size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& type = graph.parameter(i)->type;
    require(inputs[i] && inputs[i].dtype() == type.dtype && compatible(inputs[i].shape(), type.shape),
            "input {} should be {}, and is {}", i, type, inputs[i]);
  }
}

}  // namespace

struct Executable::Parts {
  // The choice depends on the shapes alone, never on earlier runs, so equal inputs give equal bits.
  std::shared_ptr<Variant> variant_for(const std::vector<Tensor>& inputs) {
    if (general) return general;
    {
      const std::lock_guard lock(mutex);
      const auto found =
          std::ranges::find_if(specialised, [&](const auto& v) { return v->is_made_for(inputs); });
      if (found != specialised.end()) {
        specialised.splice(specialised.begin(), specialised, found);
        return specialised.front();
      }
    }
    std::unique_ptr<Graph> graph = open_graph->clone();
    for (size_t i = 0; i < inputs.size(); ++i) graph->parameter(i)->type.shape = inputs[i].shape();
    optimise(*graph, *backend);
    auto variant = std::make_shared<Variant>(std::move(graph), backend.get());
    const std::lock_guard lock(mutex);
    specialised.push_front(variant);
    if (specialised.size() > kMostSpecialisations) specialised.pop_back();
    return variant;
  }

  std::unique_ptr<Executor> borrow_executor(Variant& variant) {
    std::unique_lock lock(mutex);
    if (variant.idle.empty()) {
      lock.unlock();
      if (backend) return backend->make_executor(variant.program, pool);
      return std::make_unique<Executor>(variant.program, nullptr, pool);
    }
    std::unique_ptr<Executor> executor = std::move(variant.idle.back());
    variant.idle.pop_back();
    return executor;
  }

  std::shared_ptr<const Backend> backend;
  BufferPool pool;
  // One of the two. A graph that is specialised for every run needs no program of its own.
  std::shared_ptr<Variant> general;
  std::unique_ptr<Graph> open_graph;
  ForkSafeMutex mutex;                              // guards `specialised` and every variant's `idle`
  std::list<std::shared_ptr<Variant>> specialised;  // the most recently used first
};

Executable::Executable(std::unique_ptr<Graph> graph, std::shared_ptr<const Backend> backend)
    : parts_(std::make_unique<Parts>()) {
  const FlushDenormals flush;  // folding must give what a run would
  if (backend) optimise(*graph, *backend);
  parts_->backend = std::move(backend);
  if (parts_->backend && awaits_shapes(*graph)) {
    parts_->open_graph = std::move(graph);
  } else {
    parts_->general = std::make_shared<Variant>(std::move(graph), parts_->backend.get());
  }
}

Executable::~Executable() = default;

const Graph& Executable::graph() const {
  return parts_->general ? *parts_->general->program.graph : *parts_->open_graph;
}

std::vector<Tensor> Executable::run(std::vector<Tensor> inputs, const RunOptions& options) const {
  check_inputs(graph(), inputs);
  const ThreadPool::Scope threads(options.threads);
  const FlushDenormals flush;
  const std::shared_ptr<Variant> variant = parts_->variant_for(inputs);
  std::unique_ptr<Executor> executor = parts_->borrow_executor(*variant);
  std::vector<Tensor> results = executor->run(std::move(inputs), options);
  const std::lock_guard lock(parts_->mutex);
  variant->idle.push_back(std::move(executor));
  return results;
}

}  // namespace thaw::core
