#pragma once

#include <optional>

#include "formats/tensorflow/schedule.h"

namespace thaw::core {

constexpr int kMaxCallDepth = 100;
constexpr int64_t kMaxExpandedNodes = 1'000'000;

// A limit on the whole import is passed, so it stops at once.
struct Overrun : Error {
  explicit Overrun(std::string message) : Error(Fault::bad_input, std::move(message)) {}
};
void check_limits(size_t call_depth, int64_t expanded_nodes);

inline constexpr std::string_view kCallOps =
    "PartitionedCall StatefulPartitionedCall BatchFunction XlaLaunch TRTEngineOp";
inline constexpr std::string_view kIfOps = "If StatelessIf";
inline constexpr std::string_view kCaseOps = "Case StatelessCase";
inline constexpr std::string_view kWhileOps = "While StatelessWhile";

// The functions that a call, a condition (false branch first) or a loop (condition first) runs; else none.
std::vector<FunctionName> functions_run_by(const SourceGraph& graph, int node);

// Schedules each function once, however often it is inlined.
class Library {
 public:
  Library(const SourceModel& model, Repairs& repairs) : model_(model), repairs_(repairs) {}

  const Schedule& schedule(const FunctionName& name);
  // The number of tasks with every call inlined. Fails if that is past the limits.
  int64_t expanded_size(const Schedule& schedule, size_t depth = 0);
  // Adds the ops of every function scheduled so far.
  void count_ops(std::map<std::string, int64_t>& counts) const;

 private:
  const SourceModel& model_;
  Repairs& repairs_;
  std::map<FunctionName, Schedule> schedules_;
  std::map<const Schedule*, int64_t> sizes_;
};

void count_ops(const Subgraph& graph, std::map<std::string, int64_t>& counts);

}  // namespace thaw::core
