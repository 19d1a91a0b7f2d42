#include "precision/equalize.h"

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pad.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"
#include "precision/layers.h"
#include "rewrite/match.h"
#include "rewrite/precision.h"

namespace thaw::core {
namespace {

using Layers = std::unordered_set<const Node*>;
using Floats = std::vector<float>;

// At 1 every channel would fill the range, and the weights would take all of the unevenness.
constexpr float kShareOfActivations = 0.75F;
// A channel that was quieter than this may only have been so by chance.
constexpr float kLeastRelativeSize = 1.0F / 32;
constexpr int64_t kLeastSeenOfAChannel = 256;

bool leaves_last_axis(const Node& reduction) {
  const int rank = reduction.input(0)->type.shape.rank();
  const std::optional<Ints> axes = known_ints(reduction.input(1));
  return axes && std::ranges::none_of(*axes, [&](int64_t axis) { return axis == -1 || axis == rank - 1; });
}

// How many of its first operands a node hands each channel's gain on from.
size_t count_linear_operands(const Node& node) {
  if (node.outputs().size() != 1) return 0;
  size_t count = 0;
  if (is_binary(&node, Binary::add)) {
    count = node.input(0)->constant() || node.input(1)->constant() ? 0 : 2;
  } else if (node.is(op::reduce)) {
    count = reduction_function(node.attrs()) == Reduction::mean && leaves_last_axis(node);
  } else if (node.is(op::pool) || node.is(op::pad) || node.is(op::resize) || node.op().is_view) {
    count = count_moved_operands(node);
  } else {
    count = is_unary(&node, Unary::relu) || is_unary(&node, Unary::leaky_relu);
  }
  const auto channels = [](const Value* value) {
    return value->type.shape.rank() > 0 ? value->type.shape[-1] : kUnknown;
  };
  for (size_t i = 0; i < count; ++i) {
    if (channels(node.input(i)) <= 1 || channels(node.input(i)) != channels(node.output())) return 0;
  }
  return count;
}

// Whether a gain after it is fused into a layer at load, and so costs nothing.
bool takes_gain(const Value* value) {
  const Node* node = value->producer();
  const auto is_affine = [&] {
    return is_binary(node, Binary::add) || is_binary(node, Binary::sub) || is_binary(node, Binary::mul);
  };
  while (is_affine() && node->input(1)->constant()) node = private_producer(node->input(0), *node);
  return node && (node->is(op::conv) || node->is(op::conv_transpose) || node->is(op::matmul));
}

// Tensors that must have the same gains.
struct Group {
  Group(Value* first, const Layers& layers, std::unordered_set<const Value*>& seen)
      : channels(first->type.shape[-1]) {
    const auto join = [&](Value* value) {
      if (seen.insert(value).second) tensors.push_back(value);
    };
    join(first);
    for (size_t i = 0; i < tensors.size(); ++i) {
      Value* tensor = tensors[i];
      const size_t operands = tensor->producer() ? count_linear_operands(*tensor->producer()) : 0;
      for (size_t operand = 0; operand < operands; ++operand) join(tensor->producer()->input(operand));
      if (operands == 0) sources.push_back(tensor);
      for (Node* user : tensor->users()) {
        if (!user->graph().parent() && count_linear_operands(*user) > 0) {
          join(user->output());
        } else if (layers.contains(user) && user->input(1)->users().size() == 1 && !is_transposed(*user)) {
          readers.push_back(user);
        } else {
          is_closed &= user->is(op::shape_of);
        }
      }
    }
    is_closed &= std::ranges::all_of(sources, takes_gain);
  }

  int64_t channels;
  std::vector<Value*> tensors;
  std::vector<Value*> sources;
  std::vector<Node*> readers;
  bool is_closed = true;  // nothing else reads the tensors
};

void make_relative(Floats& sizes) {
  const float largest = std::ranges::max(sizes);
  for (float& size : sizes) size = std::isnormal(largest) ? std::max(size / largest, kLeastRelativeSize) : 1;
}

// Empty if too little is known.
Floats activation_sizes(const Group& group, const StatisticsByValue& statistics) {
  Floats sizes(group.channels);
  int64_t seen = 0;
  for (const Value* tensor : group.tensors) {
    const auto found = statistics.find(tensor);
    if (found == statistics.end()) continue;
    if (!found->second.has_range()) return {};
    seen = std::max(seen, found->second.count_per_channel());
    for (int64_t c = 0; c < group.channels; ++c) {
      const ValueRange& range = found->second.channels()[c].range;
      sizes[c] = std::max({sizes[c], range.high, -range.low});
    }
  }
  return seen >= kLeastSeenOfAChannel ? sizes : Floats();
}

// For each input channel, its largest share of the largest weight of any output channel.
Floats weight_sizes(const Group& group) {
  Floats sizes(group.channels);
  for (const Node* reader : group.readers) {
    const Tensor& filter = *reader->input(1)->constant();
    const float* weights = filter.data<float>();
    Floats largest(filter.dim(-1), std::numeric_limits<float>::min());
    for_each_weight(filter.shape(), group.channels, [&](int64_t i, int64_t /*input*/, int64_t output) {
      largest[output] = std::max(largest[output], std::fabs(weights[i]));
    });
    for_each_weight(filter.shape(), group.channels, [&](int64_t i, int64_t input, int64_t output) {
      sizes[input] = std::max(sizes[input], std::fabs(weights[i]) / largest[output]);
    });
  }
  return sizes;
}

void apply_gains(Graph& graph, const Group& group, const Floats& gains, StatisticsByValue& statistics) {
  for (Value* tensor : group.tensors) {
    if (statistics.contains(tensor)) statistics[tensor].amplify(gains);
    tensor->marks.clear();
  }
  for (Value* source : group.sources) {
    Builder builder(graph, graph.after(*source->producer()));
    builder.sources = source->producer()->sources;
    const Val factors = builder.constant(Tensor::of({group.channels}, gains));
    Node& product = *(Val(builder, source) * factors).value()->producer();
    source->replace_with(product.output());
    product.set_inputs({source, factors.value()});
    if (auto entry = statistics.extract(source))
      statistics.emplace(product.output(), std::move(entry.mapped()));
  }
  for (Node* reader : group.readers) {
    Tensor filter = reader->input(1)->constant()->clone();
    float* weights = filter.data<float>();
    for_each_weight(filter.shape(), group.channels,
                    [&](int64_t i, int64_t input, int64_t /*output*/) { weights[i] /= gains[input]; });
    Builder builder(graph, reader);
    reader->set_inputs({reader->input(0), builder.constant(filter).value()});
  }
}

}  // namespace

void equalize_channels(Graph& graph, const Layers& layers, StatisticsByValue& statistics) {
  std::unordered_set<const Value*> seen;
  std::vector<Group> groups;
  for (const Node& node : graph.nodes()) {
    if (layers.contains(&node) && !seen.contains(node.input(0)))
      groups.emplace_back(node.input(0), layers, seen);
  }
  for (const Group& group : groups) {
    Floats gains = group.is_closed && group.channels > 1 ? activation_sizes(group, statistics) : Floats();
    if (gains.empty()) continue;
    Floats of_weights = weight_sizes(group);
    make_relative(gains);
    make_relative(of_weights);
    for (size_t c = 0; c < gains.size(); ++c)
      gains[c] = std::pow(of_weights[c], 1 - kShareOfActivations) / std::pow(gains[c], kShareOfActivations);
    apply_gains(graph, group, gains, statistics);
  }
}

}  // namespace thaw::core
