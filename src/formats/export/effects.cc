// State, random numbers, assertions and many-way branches, none of which the plain graph has.
#include <numeric>

#include "formats/export/recipes.h"
#include "ops/assertion.h"
#include "ops/control.h"
#include "ops/lookup_table.h"
#include "ops/random.h"
#include "ops/table.h"
#include "ops/variable.h"
#include "rewrite/cleanup.h"

namespace thaw::core::exporting {
namespace {

Tensor run_with_state(const Node& node, Tensor input, State& state) {
  Tensor output;
  Tensor* const inputs[] = {&input};
  Tensor* const outputs[] = {&output};
  const Type types[] = {node.output()->type};
  KernelCall call(node.op(), node.attrs(),
                  {.inputs = std::span(inputs).first(input ? 1 : 0),
                   .outputs = outputs,
                   .output_types = types,
                   .state = &state});
  node.op().reference(call);
  return output;
}

// The row of each key among `keys`, or their number for one that is not there.
Val find_rows(Val wanted, const Tensor& keys) {
  if (keys.dtype() == DType::string) {
    const std::span<const std::string> texts = keys.elements<std::string>();
    const Val rows = build(find_strings, {wanted}, {{"keys", Strings(texts.begin(), texts.end())}});
    return select(less(rows, 0), keys.size(), rows);
  }
  Builder& builder = wanted.builder();
  const Ints numbers = keys.to_ints();
  const Val sorted = builder.ints(numbers, DType::int64), row = reshape(as_long(wanted), Ints{1, -1});
  const Val rows = count_before(expand_dims(sorted, 0), row, false);
  return reshape(select(equal(gather(pad_axis(sorted, 0, 0, 1), rows), row), rows, keys.size()),
                 dims(wanted));
}

// In the order of the keys, which a hash table does not give twice.
std::pair<Tensor, Tensor> sorted_entries(const LookupTable& table) {
  const std::pair<Tensor, Tensor> entries = table.entries();
  const Tensor& keys = entries.first;
  Ints order = axes_between(0, table.size());
  if (keys.dtype() == DType::string) {
    std::ranges::sort(order, {},
                      [&](int64_t i) -> const std::string& { return keys.data<std::string>()[i]; });
  } else {
    const Ints numbers = keys.to_ints();
    std::ranges::sort(order, {}, [&](int64_t i) { return numbers[i]; });
  }
  const auto sorted = [&](const Tensor& rows) {
    Tensor result = Tensor::allocate(rows.dtype(), rows.shape());
    copy_slices(rows, order, result);
    return result;
  };
  return order.empty() ? entries : std::pair(sorted(keys), sorted(entries.second));
}

Val look_up(const LookupTable& table, Val wanted, Val fallback) {
  const auto [keys, values] = sorted_entries(table);
  Builder& builder = wanted.builder();
  const Val rows = find_rows(wanted, keys);
  const Val spare = builder.constant(Tensor::zeros(values.dtype(), Shape{1} + values.shape().slice(1)));
  const Val found = gather(concat({builder.constant(values), spare}, 0), rows);
  return select(with_trailing_axes(less(rows, keys.size()), values.rank() - 1), found, fallback);
}

Val frozen(const Node& reader, Builder& builder, State& state) {
  const Node* opener = reader.inputs().empty() ? nullptr : reader.input(0)->producer();
  if (!opener || !opener->inputs().empty() || (!opener->is(op::variable) && !opener->is(op::table)))
    return {};
  const Tensor handle = run_with_state(*opener, {}, state);
  if (reader.is(op::table_find) && handle.object<LookupTable>().is_ready()) {
    return look_up(handle.object<LookupTable>(), {builder, reader.input(1)}, {builder, reader.input(2)});
  }
  const bool is_read = reader.is(op::variable_read) || reader.is(op::variable_reference) ||
                       reader.is(op::variable_is_set) || reader.is(op::table_size);
  if (!is_read || is_object(reader.output()->type.dtype)) return {};
  return builder.constant(run_with_state(reader, handle, state));
}

// The names of the resources that the graph may write; none if that cannot be told.
std::optional<Strings> written_resources(const Graph& graph) {
  std::optional<Strings> names = Strings{};
  graph.walk([&](const Node& node) {
    if (!names || !(node.op().effects & kWritesState) || node.is(op::random_stream)) return;
    const Node* opener = node.inputs().empty() ? nullptr : node.input(0)->producer();
    if (opener && (opener->is(op::variable) || opener->is(op::table))) {
      names->push_back(opener->attrs().text("name"));
    } else {
      names.reset();
    }
  });
  return names;
}

void freeze_reads(Graph& graph, State& state, const Strings& written) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    for (const auto& region : node->regions()) freeze_reads(*region, state, written);
    const Node* opener = node->inputs().empty() ? nullptr : node->input(0)->producer();
    if (!opener || node->input(0)->type.dtype != DType::resource || !opener->attrs().has("name") ||
        std::ranges::count(written, opener->attrs().text("name")) > 0) {
      continue;
    }
    Builder builder(graph, node);
    builder.sources = node->sources;
    if (const Val value = frozen(*node, builder, state)) node->output()->replace_with(value.value());
  }
}

Replacement drop_assertion(const Site& /*site*/) { return Vals{}; }

// Without a seed any numbers are right. With one they are those of TensorFlow's generator.
Replacement expand_unseeded_floats(const Site& s) {
  const Node* stream = s.node.input(0)->produced_by(op::random_stream);
  if (!stream || stream->attrs().integer("seed") != 0 || stream->attrs().integer("seed2") != 0 ||
      s.attrs.text("distribution") == "truncated_normal") {
    return {};
  }
  return build(noise, {s[1]}, s.attrs);
}

Replacement drop_unused_stream(const Site& s) {
  return s.node.is_used() ? Replacement() : Replacement(Val(s.builder, s.node.output()));
}

Vals chain_branches(const Site& s, size_t first) {
  const auto take = [&] {
    Graph& region = s.node.region(first);
    Vals results;
    for (Value* result : region.results()) results.emplace_back(s.builder, result);
    region.set_results({});
    while (Node* node = region.first()) s.builder.graph().adopt(*node, s.builder.next());
    return results;
  };
  if (first + 1 == s.node.regions().size()) return take();
  return if_else(equal(s[0], first), take, [&] { return chain_branches(s, first + 1); });
}

Replacement expand_case(Node& node, Builder& builder) {
  constexpr size_t kMostBranches = 16;
  if (node.regions().size() > kMostBranches) refuse("it has more than {} branches", kMostBranches);
  node.op().infer_regions(node);  // an invalid one fails while it is still whole
  return chain_branches({node, builder, node.attrs()}, 0);
}

}  // namespace

void freeze_state(Graph& graph, State& state) {
  if (const std::optional<Strings> written = written_resources(graph)) freeze_reads(graph, state, *written);
  remove_dead_nodes(graph);
}

Rules effect_rules() {
  return {
      {"drop_assertion", &op::assertion, expanding<drop_assertion>},
      {"expand_unseeded_floats", &op::random_floats, expanding<expand_unseeded_floats>},
      {"drop_unused_stream", &op::random_stream, expanding<drop_unused_stream>},
      {"expand_case", &op::select_case, expand_case},
  };
}

}  // namespace thaw::core::exporting
