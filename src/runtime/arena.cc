#include "runtime/arena.h"

#include <unordered_map>

#include "base/memory.h"
#include "base/sanitizer.h"

namespace thaw::core {
namespace {

constexpr int kLeavesGraph = INT32_MAX;
// Larger values are left to fail at their own node, with its name, and cannot overflow the arena's size.
constexpr size_t kLargestPlaced = size_t{1} << 32;

// For each value, the step of the last node that reads it, itself or through views or in a region.
std::unordered_map<const Value*, int> find_last_reads(const Graph& graph) {
  std::unordered_map<const Node*, int> steps{{&graph.yield(), kLeavesGraph}};
  int step = 0;
  for (const Node& node : graph.nodes()) steps[&node] = step++;

  std::unordered_map<const Value*, int> last_reads;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    for (const auto& output : node->outputs()) {
      int last = steps[&*node];
      for (const Node* user : output->users()) {
        while (&user->graph() != &graph) user = user->graph().parent();
        last = std::max(last, user->op().is_view ? last_reads[user->output()] : steps[user]);
      }
      last_reads[output.get()] = last;
    }
  }
  return last_reads;
}

size_t bytes_to_place(const Value& value) {
  const Node& node = *value.producer();
  const Type& type = value.type;
  if (node.is(op::constant) || node.op().is_view || !node.regions().empty()) return 0;
  // A read of a variable hands on the variable's own memory.
  if (node.op().effects & (kReadsState | kWritesState)) return 0;
  if (!is_plain(type.dtype) || !type.shape.is_static()) return 0;
  const size_t bytes =
      round_up(type.shape.size() * static_cast<int64_t>(element_size(type.dtype)), kCacheLine);
  return bytes <= kLargestPlaced && !kIsSanitized ? bytes : 0;
}

struct Tenant {
  size_t begin;
  size_t end;
  int last_read;
};

// The lowest gap that fits: memory that was just used is still in the cache.
size_t place(std::vector<Tenant>& tenants, size_t bytes, int last_read) {
  size_t offset = 0;
  auto next = tenants.begin();
  for (; next != tenants.end() && next->begin - offset < bytes; ++next) offset = next->end;
  tenants.insert(next, {offset, offset + bytes, last_read});
  return offset;
}

}  // namespace

ArenaPlan plan_arena(const Graph& graph) {
  const auto last_reads = find_last_reads(graph);
  ArenaPlan plan;
  std::vector<Tenant> tenants;  // by address
  int step = 0;
  for (const Node& node : graph.nodes()) {
    for (const auto& output : node.outputs()) {
      const size_t bytes = bytes_to_place(*output);
      const int last_read = last_reads.at(output.get());
      if (bytes == 0 || last_read == kLeavesGraph) continue;
      const size_t offset = place(tenants, bytes, last_read);
      plan.placements.push_back({output.get(), offset});
      plan.bytes = std::max(plan.bytes, offset + bytes);
    }
    std::erase_if(tenants, [&](const Tenant& tenant) { return tenant.last_read <= step; });
    ++step;
  }
  return plan;
}

}  // namespace thaw::core
