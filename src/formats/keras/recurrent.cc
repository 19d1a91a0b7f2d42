// Recurrent layers: running cells over a sequence, in one direction or both.
#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/cells.h"
#include "formats/keras/families.h"
#include "lower/cells.h"
#include "ops/control.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/variable.h"

namespace thaw::core::keras {
namespace {

// What a recurrent layer is called with.
struct Sequence {
  Val value;
  Val mask;
  Vals state;  // empty unless the call gives the initial state
};

struct Result {
  Val output;
  Vals state;
};

Sequence read_sequence(const Layer& l) {
  if (l.config["num_constants"].integer(0) != 0 || l.argument(-1, "constants"))
    refuse("constants for its cell are not supported");
  const bool is_keras3 = l.origin.major >= 3;
  const Val mask = l.tensor(l.argument(is_keras3 ? 2 : -1, "mask"));
  Sequence sequence{l.floats(), mask ? truth(mask) : l.mask()};
  // Keras 2 lists the initial state among the inputs, and may repeat it as a keyword.
  for (size_t i = 1; i < l.count(); ++i) sequence.state.push_back(l.floats(i));
  const Config given = l.argument(is_keras3 ? 1 : -1, "initial_state");
  if (given && l.count() == 1) {
    for (const Masked& tensor : l.tensors(given)) sequence.state.push_back(cast(tensor.value, l.dtype));
    if (sequence.state.empty()) refuse("an initial state that is not a tensor of the model is not supported");
  }
  // Keras 3 hands a layer its input's mask only if that is the call's one tensor.
  if (is_keras3 && given && !mask) sequence.mask = {};
  return sequence;
}

// Runs a layer's cells. Within it, time is the first axis and channels the last.
class Unroller {
 public:
  Unroller(Layer& layer, bool is_backward, bool zeroes_masked)
      : l_(layer),
        is_backward_(is_backward),
        zeroes_masked_(zeroes_masked),
        time_axis_(layer.config["time_major"].flag(false) ? 0 : 1),
        has_channels_first_(layer.type.starts_with("ConvLSTM") && layer.is_channels_first()) {}

  Result run(const Sequence& input) {
    const int rank = known_rank(input.value);
    const bool is_conv = l_.type.starts_with("ConvLSTM");
    require(is_conv ? rank > 3 : rank == 3, "it cannot take an input of the shape {}", input.value.shape());
    Val x = in_order(has_channels_first_ ? move_axis(input.value, 2, -1) : input.value);
    if (input.mask) set_mask(input.mask, rank);

    const std::vector<Cell> cells = read_cells(l_, x.shape()[-1]);
    size_t state_count = 0;
    for (const Cell& cell : cells) state_count += cell.state_count;
    require(input.state.empty() || input.state.size() == state_count,
            "its initial state should have {} tensors, and has {}", state_count, input.state.size());

    // A stack runs cell by cell, so that each has its input's product outside its loop.
    const bool returns_sequence = l_.config["return_sequences"].flag(false);
    for (const Cell& cell : cells)
      x = run_cell(cell, x, input.state, returns_sequence || &cell != &cells.back());
    if (returns_sequence) x = move_axis(x, 0, time_axis_);
    return {has_channels_first_ ? move_axis(x, -1, returns_sequence ? 2 : 1) : x, final_state_};
  }

 private:
  Val in_order(Val x) const {
    x = move_axis(x, time_axis_, 0);
    return is_backward_ ? reverse(x, Ints{0}) : x;
  }

  void set_mask(Val mask, int rank) {
    if (has_channels_first_ && known_rank(mask) > 2)
      refuse("a mask of pixels is not supported with channels_first");
    mask_ = in_order(mask);
    for (int axes = known_rank(mask); axes < rank; ++axes) mask_ = expand_dims(mask_, -1);
  }

  Val state_variable(size_t index) const {
    return variable(l_.builder, fmt::format("{}/state {}", l_.path, index), l_.dtype, Shape::unranked());
  }

  bool is_stateful() const { return l_.config["stateful"].flag(false); }

  Val initial_state(size_t index, const Vals& given, Val zero) const {
    if (!given.empty())
      return ensure_shape(has_channels_first_ ? move_axis(given[index], 1, -1) : given[index], zero.shape());
    if (!is_stateful()) return zero;
    const Val kept = state_variable(index);
    const Vals state = if_else(
        build(op::variable_is_set, {kept}), [&] { return Vals{read_variable(kept, l_.dtype)}; },
        [&] { return Vals{zero}; });
    return reshape(state[0], shape_of(zero));
  }

  // A masked step keeps the state. The output is carried after the state, as it may differ from all of it.
  Vals masked_step(Val is_kept, Vals next, const Vals& carried) const {
    next.push_back(zeroes_masked_ ? select(is_kept, next[0], 0) : select(is_kept, next[0], carried.back()));
    for (size_t i = 0; i + 1 < next.size(); ++i) next[i] = select(is_kept, next[i], carried[i]);
    return next;
  }

  // Gives the outputs of all steps, or of the last.
  Val run_cell(const Cell& cell, Val x, const Vals& given, bool wants_all) {
    const Val sums = cell.project(x);
    const Val zero = zeros(concat({dims(sums, 1, -1), l_.builder.ints({cell.units})}, 0), l_.dtype);
    Vals carried;
    for (int i = 0; i < cell.state_count; ++i)
      carried.push_back(initial_state(final_state_.size() + i, given, zero));
    // Before Keras 2.3, the output that leading masked steps repeat is the initial state.
    const bool is_old = !l_.origin.is_tf_keras && !l_.origin.is_at_least(2, 3);
    if (mask_) carried.push_back(is_old ? carried[0] : zero);

    const auto output_of = [&](const Vals& values) { return mask_ ? values.back() : values[0]; };
    const auto step = [&](Val t, const Vals& now) {
      Vals next = cell.advance(gather(sums, t), now);
      if (mask_) next = masked_step(gather(mask_, t), next, now);
      return Recurrence{next, {output_of(next)}};
    };
    const Val length = dim(sums, 0);
    Recurrence done = run_recurrence(length, length, carried, wants_all ? 1 : 0, false, step);
    for (Val& value : done.state) value = ensure_shape(value, zero.shape());
    for (int i = 0; i < cell.state_count; ++i) keep_state(done.state[i]);
    return wants_all ? ensure_shape(done.outputs[0], Shape{sums.shape()[0]} + zero.shape())
                     : output_of(done.state);
  }

  void keep_state(Val state) {
    if (is_stateful()) write_variable(state_variable(final_state_.size()), state);
    final_state_.push_back(has_channels_first_ ? move_axis(state, -1, 1) : state);
  }

  Layer& l_;
  bool is_backward_;
  bool zeroes_masked_;
  int time_axis_;
  bool has_channels_first_;
  Val mask_;
  Vals final_state_;
};

Vals recurrent(Layer& l) {
  const Sequence input = read_sequence(l);
  const Result result =
      Unroller(l, l.config["go_backwards"].flag(false), l.config["zero_output_for_mask"].flag(false))
          .run(input);
  if (l.config["return_sequences"].flag(false)) l.output_masks = {input.mask ? input.mask : l.mask()};
  Vals outputs{result.output};
  if (l.config["return_state"].flag(false))
    outputs.insert(outputs.end(), result.state.begin(), result.state.end());
  return outputs;
}

Vals merge_directions(const Config& mode, Val forward, Val backward) {
  if (!mode) return {forward, backward};
  if (mode.text() == "concat") return {concat({forward, backward}, -1)};
  if (mode.text() == "sum") return {forward + backward};
  if (mode.text() == "ave") return {(forward + backward) / 2};
  if (mode.text() == "mul") return {forward * backward};
  fail("{} is not a merge mode", quote(mode.text()));
}

// One half of a Bidirectional layer.
Result run_direction(const Layer& l, Sequence input, bool is_second) {
  const Config own = is_second ? l.config["backward_layer"] : Config{};
  Layer inner =
      l.part(is_second ? "backward_layer" : "forward_layer", own ? own : l.config["layer"], l.arguments);
  const auto half = std::ssize(input.state) / 2;
  input.state = is_second ? Vals(input.state.begin() + half, input.state.end())
                          : Vals(input.state.begin(), input.state.begin() + half);
  const bool is_backward = inner.config["go_backwards"].flag(false) != (is_second && !own);
  const bool zeroes_masked =
      (l.origin.is_tf_keras || l.origin.major >= 3) && inner.config["return_sequences"].flag(false);
  return Unroller(inner, is_backward, zeroes_masked).run(input);
}

Vals bidirectional(Layer& l) {
  const Sequence input = read_sequence(l);
  require(input.state.size() % 2 == 0, "its initial state must have as many tensors for each direction");
  const Result forward = run_direction(l, input, false);
  Result backward = run_direction(l, input, true);

  const Config inner = l.config["layer"]["config"];
  const bool returns_sequence = inner["return_sequences"].flag(false);
  if (returns_sequence)
    backward.output = reverse(backward.output, Ints{inner["time_major"].flag(false) ? 0 : 1});
  Vals outputs = merge_directions(l.config["merge_mode"], forward.output, backward.output);
  // Since Keras 3.16, only an unmerged forward output keeps the mask.
  const size_t masked_outputs = outputs.size() - (l.origin.is_at_least(3, 16) ? 1 : 0);
  if (returns_sequence) l.output_masks.assign(masked_outputs, input.mask ? input.mask : l.mask());
  if (inner["return_state"].flag(false)) {
    outputs.insert(outputs.end(), forward.state.begin(), forward.state.end());
    outputs.insert(outputs.end(), backward.state.begin(), backward.state.end());
  }
  return outputs;
}

Val masking(Layer& l) {
  const Val mask = reduce(Reduction::any, not_equal(l[0], l.config["mask_value"].number(0)), Ints{-1});
  l.output_masks = {mask};
  return select(expand_dims(mask, -1), l[0], 0);
}

constexpr LayerRule kRules[] = {
    {"RNN SimpleRNN LSTM GRU CuDNNLSTM CuDNNGRU ConvLSTM1D ConvLSTM2D ConvLSTM3D",
     [](Layer& l) { return recurrent(l); }},
    {"Bidirectional", [](Layer& l) { return bidirectional(l); }},
    {"Masking", [](Layer& l) { return masking(l); }},
};

}  // namespace

LayerRules recurrent_layers() { return kRules; }

}  // namespace thaw::core::keras
