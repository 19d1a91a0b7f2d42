// Fused recurrent cells and layers.
#include "base/text.h"
#include "lower/cells.h"
#include "lower/families.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

// The seven outputs of one step of a block LSTM, whose peepholes are the three inputs before the last.
Vals block_lstm_step(const Call& c, Val sums, Val cell) {
  const bool is_v2 = c.op.ends_with("V2");
  const Vals parts = split(sums, 1, 4);
  LstmGates gates{parts[0], parts[is_v2 ? 1 : 2], parts[is_v2 ? 2 : 1], parts[3]};
  if (!is_v2) gates.forget = gates.forget + c.real("forget_bias", 1);
  LstmOptions options{.clip = c.real("cell_clip", is_v2 ? 0 : 3)};
  if (c.flag("use_peephole", false)) {
    options.input_peephole = c[c.count() - 4];
    options.forget_peephole = c[c.count() - 3];
    options.output_peephole = c[c.count() - 2];
  }
  const auto [on, next_cell, activated_cell, hidden] = lstm_step(gates, cell, options);
  return {on.input, next_cell, on.forget, on.output, on.candidate, activated_cell, hidden};
}

// (steps to run, x, cell, hidden, weights, three peepholes, bias)
Vals lower_block_lstm(Call& c) {
  const Val units = dim(c[4], 1) / 4;
  const Vals weights = split(c[4], 0, 2, stack({c.builder.number(-1, DType::int32), units}));
  const Val input_sums = matmul(c[1], weights[0]) + c[8];
  const auto step = [&](Val t, const Vals& state) {
    const Vals outputs = block_lstm_step(c, gather(input_sums, t) + matmul(state[1], weights[1]), state[0]);
    return Recurrence{{outputs[1], outputs[6]}, outputs};
  };
  const Val count = reshape(cast(c[0], DType::int32), Ints{});
  return run_recurrence(count, dim(c[1], 0), {c[2], c[3]}, 7, false, step).outputs;
}

// (x, hidden, weights of the gates, weights of the candidate, their two biases)
Vals lower_gru_cell(Call& c) {
  const Vals sums = split(matmul(concat({c[0], c[1]}, 1), c[2]) + c[4], 1, 2);
  const auto candidate_sum = [&](Val reset) { return matmul(concat({c[0], c[1] * reset}, 1), c[3]) + c[5]; };
  const auto [reset, update, candidate, hidden] = gru_step(sums[0], sums[1], candidate_sum, c[1]);
  return {reset, update, candidate, hidden};
}

// cuDNN's layers. Their parameters are one vector: for each layer and direction the input's weights and the
// state's, as [gates * units, inputs]; then, in the same order, two biases for each.
class CudnnLayers {
 public:
  explicit CudnnLayers(const Call& c)
      : c_(c),
        mode_(c.text("rnn_mode", "lstm")),
        directions_(c.text("direction", "unidirectional") == "bidirectional" ? 2 : 1),
        cells_(c[1].shape()[0]),
        units_(dim(c[1], 2)),
        rows_(units_ * (mode_ == "lstm" ? 4 : (mode_ == "gru" ? 3 : 1))),
        next_weight_(c.builder.number(0, DType::int32)) {
    check_supported();
    next_bias_ = size_of(c[3]) - rows_ * (2 * cells_);
  }

  // From [time, batch, inputs] to the last layer's outputs, and the final hidden and cell states.
  Vals run(Val x) {
    Vals hidden;
    Vals cell;
    while (std::ssize(hidden) < cells_) {
      Vals outputs;
      for (int direction = 0; direction < directions_; ++direction) {
        const Recurrence done = run_cell(x, std::ssize(hidden), direction == 1);
        outputs.push_back(done.outputs[0]);
        hidden.push_back(done.state[0]);
        cell.push_back(done.state.back());
      }
      x = concat(outputs, 2);
    }
    return {x, stack(hidden), stack(cell)};
  }

 private:
  void check_supported() const {
    constexpr int64_t kMostCells = 256;
    if (mode_ != "lstm" && mode_ != "gru" && mode_ != "rnn_tanh" && mode_ != "rnn_relu")
      refuse("the rnn_mode {} is not supported", quote(mode_));
    if (c_.text("input_mode", "linear_input") != "linear_input" || c_.integer("num_proj", 0) != 0)
      refuse("an input_mode other than linear_input, or a projection, is not supported");
    if (cells_ == kUnknown || cells_ > kMostCells)
      refuse("its number of layers must be fixed, and at most {}", kMostCells);
    require(cells_ > 0 && cells_ % directions_ == 0, "the state {} does not fit the directions",
            c_[1].shape());
    if (c_.flag("is_training", true) && c_.real("dropout", 0) > 0 && cells_ > directions_)
      refuse("dropout between its layers is not supported; export the model for inference");
  }

  Val take(Val& offset, Val size) const {
    const Val part = slice(c_[3], stack({offset}), stack({size}));
    offset = offset + size;
    return part;
  }

  Val take_weights(Val columns) {
    return reshape(take(next_weight_, rows_ * columns), stack({rows_, columns}));
  }

  Vals next_state(Val from_input, Val from_state, const Vals& state) const {
    if (mode_ == "lstm") {
      const Vals sums = split(from_input + from_state, 1, 4);
      const LstmStep step = lstm_step({sums[0], sums[1], sums[2], sums[3]}, state[1]);
      return {step.hidden, step.cell};
    }
    if (mode_ == "gru") {
      const Vals x = split(from_input, 1, 3);
      const Vals h = split(from_state, 1, 3);
      return {gru_step(
                  x[0] + h[0], x[1] + h[1], [&](Val reset) { return x[2] + reset * h[2]; }, state[0])
                  .hidden};
    }
    return {unary(mode_ == "rnn_tanh" ? Unary::tanh : Unary::relu, from_input + from_state)};
  }

  Recurrence run_cell(Val x, int64_t index, bool is_backward) {
    const Val input_weights = take_weights(dim(x, 2));
    const Val state_weights = take_weights(units_);
    const Val input_sums = matmul(x, input_weights, false, true) + take(next_bias_, rows_);
    const Val state_bias = take(next_bias_, rows_);
    Vals initial{index_axis(c_[1], 0, index)};
    if (mode_ == "lstm") initial.push_back(index_axis(c_[2], 0, index));
    const auto step = [&](Val t, const Vals& state) {
      Vals next =
          next_state(gather(input_sums, t), matmul(state[0], state_weights, false, true) + state_bias, state);
      if (c_.count() < 5) return Recurrence{next, {next[0]}};
      // Past its own length, a sequence keeps its state and gives zeros.
      const Val is_running = less(t, expand_dims(c_[4], 1));
      for (size_t i = 0; i < next.size(); ++i) next[i] = select(is_running, next[i], state[i]);
      return Recurrence{next, {select(is_running, next[0], 0)}};
    };
    const Val length = dim(x, 0);
    return run_recurrence(length, length, initial, 1, is_backward, step);
  }

  const Call& c_;
  std::string mode_;
  int directions_;
  int64_t cells_;  // layers times directions
  Val units_;
  Val rows_;
  Val next_weight_;
  Val next_bias_;
};

Vals lower_cudnn_rnn(Call& c) {
  const bool is_lstm = c.text("rnn_mode", "lstm") == "lstm";
  // Without time_major, the states too have the batch first.
  const auto in_order = [&](Val x) { return c.flag("time_major", true) ? x : transpose(x, {1, 0, 2}); };
  Call ordered = c;
  ordered.inputs.resize(std::max<size_t>(c.count(), 3));
  for (size_t i = 0; i < (is_lstm ? 3 : 2); ++i) ordered.inputs[i] = in_order(c[i]);
  Vals outputs = CudnnLayers(ordered).run(ordered[0]);
  for (Val& output : outputs) output = in_order(output);
  if (!is_lstm) outputs[2] = c.builder.number(0, c[0].dtype());
  // The rest is working memory for the gradient.
  outputs.push_back(c.builder.constant(Tensor::zeros(c[0].dtype(), {0})));
  if (c.op != "CudnnRNN") outputs.push_back(c.builder.constant(Tensor::zeros(DType::int8, {0})));
  return outputs;
}

// (layers, units, inputs, weights..., biases...)
Val lower_cudnn_parameters(Call& c) {
  if (c.integer("num_proj", 0) != 0) refuse("a projection is not supported");
  Vals parts = c.range(3, c.count());
  require(!parts.empty(), "it has no weights");
  for (Val& part : parts) part = reshape(part, {-1});
  return concat(parts, 0);
}

constexpr Lowering kLowerings[] = {
    {"LSTMBlockCell",
     [](Call& c) { return block_lstm_step(c, matmul(concat({c[0], c[2]}, 1), c[3]) + c[7], c[1]); }},
    {"BlockLSTM BlockLSTMV2", [](Call& c) { return lower_block_lstm(c); }},
    {"GRUBlockCell", [](Call& c) { return lower_gru_cell(c); }},
    {"CudnnRNN CudnnRNNV2 CudnnRNNV3", [](Call& c) { return lower_cudnn_rnn(c); }, 3},
    {"CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2",
     [](Call& c) { return lower_cudnn_parameters(c); }},
};

}  // namespace

Family rnn_lowerings() { return kLowerings; }

}  // namespace thaw::core
