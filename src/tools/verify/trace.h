#pragma once

#include <functional>
#include <set>

#include "codecs/npz.h"
#include "runtime/executable.h"
#include "tools/verify/agreement.h"

// Compares two computations tensor by tensor. Tensors go by their marks, such as "conv1/Relu:0".

namespace thaw::core {

using Marks = std::set<std::string>;

// A tensor as it is computed; valid during the visit alone.
struct Sighting {
  std::span<const std::string> marks;
  const Tensor& tensor;
  const Value* value = nullptr;  // null unless Thaw computed it
  std::string_view kernel;
};
using Visit = FunctionRef<void(const Sighting&)>;

struct WantedTensor {
  std::string mark;
  size_t bytes;
};

// Computes the outputs, and visits at least those of the wanted tensors that it has, best in their order.
using Side = std::function<NamedArrays(std::span<const WantedTensor> wanted, Visit visit)>;

// Visits every marked value of a run.
class MarkObserver : public Observer {
 public:
  explicit MarkObserver(Visit visit) : visit_(visit) {}

  // A run does not show the parameters and the constants of its graph.
  void show_given(const Graph& graph, std::span<const Tensor> inputs) const;
  void on_node(const Node& node, std::string_view kernel, std::span<Tensor* const> inputs,
               std::span<Tensor* const> outputs, double seconds) override;
  void on_regions_done(const Node& node, std::span<Tensor* const> outputs) override;

 private:
  void show(const Value& value, const Tensor& tensor, std::string_view kernel) const;

  Visit visit_;
};

struct TensorDifference {
  std::string mark;
  Agreement agreement;
  int64_t step = 0;       // counted from 1 for a tensor that is computed more than once, else 0
  bool is_given = false;  // an input or a constant
  Strings sources;        // of the node that computed it
  std::string kernel;
};

struct Trace {
  NamedArrays got;
  NamedArrays expected;
  Marks agreed;
  std::vector<TensorDifference> differences;  // in the order of the subject's run; one for each mark
};

struct TraceOptions {
  const Marks* only = nullptr;  // null for every tensor that the subject computes
  size_t most_bytes = size_t{256} << 20;
};

// `other` runs once, and none of its tensors is kept. `subject` must visit all its tensors on every run: it
// runs again whenever one is needed that did not fit into `most_bytes`.
Trace trace(const Side& subject, const Side& other, const TraceOptions& options = {});

// The value of `mark` and what it is computed from, nearest first, back to but without the `agreed` tensors.
std::vector<const Value*> values_behind(const Graph& graph, const std::string& mark, const Marks& agreed);

// Those outside every loop and condition, and so the ones that TensorFlow can fetch.
Marks unconditional_marks(const Graph& graph);

}  // namespace thaw::core
