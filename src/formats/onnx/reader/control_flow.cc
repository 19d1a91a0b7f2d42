// If, Loop and Scan.
#include "formats/onnx/reader/operation.h"
#include "lower/iteration.h"
#include "ops/control.h"
#include "ops/pad.h"

namespace thaw::core::onnx {
namespace {

Vals branch(const Operation& n) {
  if (const Tensor* known = n[0].known_value())
    return n.call_graph(known->item<bool>() ? "then_branch" : "else_branch", {});
  return if_else(
      as_scalar(n[0]), [&] { return n.call_graph("then_branch", {}); },
      [&] { return n.call_graph("else_branch", {}); });
}

// The body's results are the carried values, and then those to collect.
LoopStep step_of(std::span<const Val> results, size_t carried) {
  require(results.size() >= carried, "its body has too few outputs");
  const auto middle = results.begin() + static_cast<ptrdiff_t>(carried);
  return {{}, {results.begin(), middle}, {middle, results.end()}};
}

Vals loop(const Operation& n) {
  // A loop with a count and no condition runs through, whatever its body says.
  const bool heeds_body = n.optional(1) || !n.optional(0);
  const Iterated done =
      iterate(n.builder, n.optional(0), n.optional(1), n.rest(2), [&](Val index, const Vals& carried) {
        Vals arguments{index, n.builder.number(1, DType::boolean)};
        arguments.insert(arguments.end(), carried.begin(), carried.end());
        const Vals results = n.call_graph("body", arguments);
        require(!results.empty(), "its body has no outputs");
        LoopStep step = step_of(std::span(results).subspan(1), carried.size());
        if (heeds_body) step.goes_on = results[0];
        return step;
      });
  Vals outputs = done.carried;
  for (const Val list : done.lists) outputs.push_back(stack_all(list, done.steps));
  return outputs;
}

int64_t entry_or_zero(const Operation& n, std::string_view attribute, size_t i) {
  const Ints list = n.ints(attribute);
  return i < list.size() ? list[i] : 0;
}

size_t state_count(const Operation& n, size_t input_count) {
  const int64_t scanned = n.attrs.integer("num_scan_inputs");
  require(scanned > 0 && static_cast<size_t>(scanned) <= input_count, "it cannot scan {} of {} inputs",
          scanned, input_count);
  return input_count - scanned;
}

Vals scan(const Operation& n, const Vals& inputs) {
  const size_t states = state_count(n, inputs.size());
  const Val length = length_of(inputs[states], entry_or_zero(n, "scan_input_axes", 0));
  const Vals initial(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states));
  const Iterated done = iterate(n.builder, length, {}, initial, [&](Val index, const Vals& carried) {
    Vals arguments = carried;
    for (size_t i = 0; states + i < inputs.size(); ++i) {
      const bool is_backward = entry_or_zero(n, n.opset < 9 ? "directions" : "scan_input_directions", i) != 0;
      arguments.push_back(gather(inputs[states + i], is_backward ? length - 1 - index : index,
                                 entry_or_zero(n, "scan_input_axes", i)));
    }
    return step_of(n.call_graph("body", arguments), states);
  });
  Vals outputs = done.carried;
  for (size_t i = 0; i < done.lists.size(); ++i) {
    Val rows = stack_all(done.lists[i], done.steps);
    if (entry_or_zero(n, "scan_output_directions", i) != 0) rows = reverse(rows, Ints{0});
    outputs.push_back(move_axis(rows, 0, entry_or_zero(n, "scan_output_axes", i)));
  }
  return outputs;
}

// In opset 8 everything has a batch axis, and each of its sequences may have its own length.
Vals scan_batch(const Operation& n) {
  const Vals inputs = n.rest(1);
  const size_t states = state_count(n, inputs.size());
  const Val longest = length_of(inputs[states], 1);
  const Iterated done = iterate(n.builder, length_of(inputs[states], 0), {}, {}, [&](Val index, const Vals&) {
    const Val length = n.optional(0) ? gather(n[0], index) : longest;
    Vals own;
    for (const Val input : inputs) {
      const Val row = gather(input, index);
      own.push_back(own.size() < states ? row : gather(row, range(length)));
    }
    Vals outputs = scan(n, own);
    for (size_t i = states; i < outputs.size(); ++i) {
      const Val none = zeros_like(dims_of(outputs[i]));
      const Val after = concat({stack({longest - length}), slice_axis(none, 0, 1)}, 0);
      outputs[i] = pad(outputs[i], stack({none, after}, 1));
    }
    return LoopStep{.collected = outputs};
  });
  Vals outputs;
  for (const Val list : done.lists) outputs.push_back(stack_all(list, done.steps));
  return outputs;
}

constexpr OpRule kRules[] = {
    {"If", [](Operation& n) { return branch(n); }},
    {"Loop", [](Operation& n) { return loop(n); }},
    {"Scan", [](Operation& n) { return n.opset < 9 ? scan_batch(n) : scan(n, n.rest()); }},
};

}  // namespace

OpRules control_flow_rules() { return kRules; }

}  // namespace thaw::core::onnx
