#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace thaw::core {

class Backend;
class ThreadPool;

// Sees each node just after it has run, and changes nothing about how the graph runs.
class Observer {
 public:
  virtual ~Observer() = default;
  // The tensors are valid during this call alone. Of a node that owns regions, it sees the contents.
  virtual void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
                       std::span<Tensor* const> outputs, double seconds) = 0;
  // The results of a loop or a condition.
  virtual void on_regions_done(const Node& /*node*/, std::span<Tensor* const> /*outputs*/) {}
};

// Where a backend with a device leaves the results that have no destination.
enum class ResultPlace : uint8_t {
  host,
  where_made,  // for Thaw's own next step
  device,      // all of plain types, for another library
};

struct RunOptions {
  ThreadPool* threads = nullptr;
  State* state = nullptr;  // needed by a graph with effects
  Observer* observer = nullptr;
  // Asked between nodes, at most once a millisecond; true ends the run with Fault::interrupted.
  std::function<bool()> should_stop;
  // For each of the first results, an empty Tensor or memory that overlaps no input. A result whose kernel
  // can write there comes back borrowed from it; any other comes back as usual.
  std::span<const Tensor> destinations;
  ResultPlace result_place = ResultPlace::host;
};

// A graph that is ready to run, from any number of threads at once.
class Executable {
 public:
  // Optimises the graph for `backend`. With none, it runs as it is, on the reference kernels.
  Executable(std::unique_ptr<Graph> graph, std::shared_ptr<const Backend> backend);
  ~Executable();

  // The inputs may be borrowed, and must fit the graph's parameters. The results belong to the caller.
  std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options) const;
  // As optimised, for the shapes that it was given.
  const Graph& graph() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace thaw::core
