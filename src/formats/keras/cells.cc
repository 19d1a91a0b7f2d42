// The cells of recurrent layers, and the layouts that their weights have had.
#include "formats/keras/cells.h"

#include <map>

#include "base/text.h"
#include "formats/common/words.h"
#include "formats/keras/arrays.h"
#include "formats/keras/spatial.h"
#include "lower/cells.h"
#include "lower/recipes.h"
#include "ops/conv.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

// The gates lie side by side along the last axis: an LSTM's input, forget, candidate and output, and a GRU's
// update, reset and candidate.
struct CellWeights {
  Val kernel, recurrent, bias;
};

// Reads the next kernel, which goes from so many channels to so many.
using KernelReader = FunctionRef<Val(std::string_view role, int64_t in, int64_t out)>;

int64_t read_units(const Layer& l) {
  const int64_t units = l.config["units output_dim filters nb_filter"].integer();
  require(units > 0 && units <= INT32_MAX, "it cannot have {} units", units);
  return units;
}

// Keras 1 keeps each gate apart, with an LSTM's candidate before its forget gate.
CellWeights read_weights(Layer& l, int64_t channels, int64_t units, int gates, KernelReader kernel) {
  const auto read = [&](int64_t width) {
    return CellWeights{kernel("kernel", channels, width), kernel("recurrent kernel", units, width),
                       l.config["use_bias"].flag(true) ? l.weight("bias", Shape::unranked()) : Val{}};
  };
  if (l.origin.major > 1 || l.config["consume_less"].text("") == "gpu") return read(units * gates);
  std::vector<CellWeights> parts(gates);
  for (CellWeights& part : parts) part = read(units);
  if (gates == 4) std::swap(parts[1], parts[2]);
  const auto joined = [&](Val CellWeights::* member) {
    Vals values;
    for (const CellWeights& part : parts) values.push_back(part.*member);
    return values[0] ? concat(values, -1) : Val{};
  };
  return {joined(&CellWeights::kernel), joined(&CellWeights::recurrent), joined(&CellWeights::bias)};
}

// cuDNN reads each gate's matrix as if it were transposed.
Val from_cudnn(Val kernel, int gates, int64_t units) {
  Vals parts = split(kernel, 1, gates);
  for (Val& part : parts) part = transpose(reshape(part, {units, -1}), {1, 0});
  return concat(parts, 1);
}

// A bias of twice the length marks cuDNN's layout, which Keras also loads into its plain layers. It comes
// back as two rows: the input's and the state's.
CellWeights read_dense_weights(Layer& l, int64_t channels, int64_t units, int gates) {
  const CellWeights weights =
      read_weights(l, channels, units, gates,
                   [&](std::string_view role, int64_t in, int64_t out) { return l.weight(role, {in, out}); });
  if (gates == 1 || !weights.bias || weights.bias.shape() != Shape{units * gates * 2}) return weights;
  return {from_cudnn(weights.kernel, gates, units), from_cudnn(weights.recurrent, gates, units),
          reshape(weights.bias, {2, -1})};
}

Val checked_bias(Val bias, const Shape& shape) {
  if (bias) require(bias.shape() == shape, "its bias should have the shape {}, not {}", shape, bias.shape());
  return bias;
}

Val plus(Val x, Val bias) { return bias ? x + bias : x; }

std::function<Val(Val)> dense_projection(Val kernel, Val bias) {
  return [=](Val x) { return plus(matmul(x, kernel), bias); };
}

CellActivations read_activations(const Layer& l) {
  if (l.type.starts_with("CuDNN")) return {};
  return {l.activation("recurrent_activation inner_activation"), l.activation("activation")};
}

Vals lstm_state(Val sums, Val cell, const CellActivations& activations) {
  const Vals gates = split(sums, -1, 4);
  const LstmStep step = lstm_step({gates[0], gates[1], gates[2], gates[3]}, cell, {activations});
  return {step.hidden, step.cell};
}

Cell simple_cell(Layer& l, int64_t channels) {
  const int64_t units = read_units(l);
  const CellWeights w = read_dense_weights(l, channels, units, 1);
  const Activation activation = l.activation("activation");
  return {
      units, 1, dense_projection(w.kernel, checked_bias(w.bias, {units})),
      [=](Val sums, const Vals& state) { return Vals{activation(sums + matmul(state[0], w.recurrent))}; }};
}

Cell lstm_cell(Layer& l, int64_t channels) {
  const int64_t units = read_units(l);
  CellWeights w = read_dense_weights(l, channels, units, 4);
  if (w.bias && w.bias.shape() == Shape{2, 4 * units})
    w.bias = index_axis(w.bias, 0, 0) + index_axis(w.bias, 0, 1);
  const CellActivations activations = read_activations(l);
  return {units, 2, dense_projection(w.kernel, checked_bias(w.bias, {4 * units})),
          [=](Val sums, const Vals& state) {
            return lstm_state(sums + matmul(state[0], w.recurrent), state[1], activations);
          }};
}

// The reset gate scales the state's product, which has a bias of its own.
Cell late_reset_gru(const CellWeights& w, int64_t units, const CellActivations& activations) {
  const Vals biases = checked_bias(w.bias, {2, 3 * units}) ? unstack(w.bias, 0, 2) : Vals(2);
  return {units, 1, dense_projection(w.kernel, biases[0]), [=](Val sums, const Vals& state) {
            const Vals x = split(sums, -1, 3);
            const Vals h = split(plus(matmul(state[0], w.recurrent), biases[1]), -1, 3);
            const auto candidate = [&](Val reset) { return x[2] + reset * h[2]; };
            return Vals{gru_step(x[1] + h[1], x[0] + h[0], candidate, state[0], activations).hidden};
          }};
}

Cell early_reset_gru(const CellWeights& w, int64_t units, const CellActivations& activations) {
  const Val for_gates = slice_axis(w.recurrent, 1, 0, 2 * units);
  const Val for_candidate = slice_axis(w.recurrent, 1, 2 * units);
  return {units, 1, dense_projection(w.kernel, checked_bias(w.bias, {3 * units})),
          [=](Val sums, const Vals& state) {
            const Vals x = split(sums, -1, 3);
            const Vals h = split(matmul(state[0], for_gates), -1, 2);
            const auto candidate = [&](Val reset) { return x[2] + matmul(reset * state[0], for_candidate); };
            return Vals{gru_step(x[1] + h[1], x[0] + h[0], candidate, state[0], activations).hidden};
          }};
}

Cell gru_cell(Layer& l, int64_t channels) {
  const int64_t units = read_units(l);
  const CellWeights weights = read_dense_weights(l, channels, units, 3);
  const bool resets_late = l.config["reset_after"].flag(l.type == "CuDNNGRU");
  return (resets_late ? late_reset_gru : early_reset_gru)(weights, units, read_activations(l));
}

Cell conv_lstm_cell(Layer& l, int64_t channels) {
  const int64_t units = read_units(l);
  const Ints size = kernel_size(l);
  const CellWeights w =
      read_weights(l, channels, units, 4, [&](std::string_view role, int64_t in, int64_t out) {
        return convolution_kernel(l, role, size, in, out);
      });
  checked_bias(w.bias, {4 * units});
  const Window window = window_of(l, size);
  Window state_window = Window::dense(window.rank());
  state_window.is_same = true;
  const CellActivations activations = read_activations(l);

  const auto project = [=](Val x) {
    return with_one_batch_axis(x, window.rank() + 1,
                               [&](Val frames) { return plus(conv(frames, w.kernel, window), w.bias); });
  };
  return {units, 2, project, [=](Val sums, const Vals& state) {
            return lstm_state(sums + conv(state[0], w.recurrent, state_window), state[1], activations);
          }};
}

// Reads the cell at `attribute`, whose settings are those of `spec`, or else the layer's own.
Cell read_cell(const Layer& layer, std::string_view attribute, const Config& spec, int64_t channels) {
  Layer l = layer.part(attribute, spec);
  if (l.config["dropout dropout_W"].number(0) > 0 || l.config["recurrent_dropout dropout_U"].number(0) > 0)
    require_inference(layer);
  const std::string& type = l.type;
  if (is_one_of(type, "SimpleRNN SimpleRNNCell")) return simple_cell(l, channels);
  if (is_one_of(type, "LSTM LSTMCell CuDNNLSTM")) return lstm_cell(l, channels);
  if (is_one_of(type, "GRU GRUCell CuDNNGRU")) return gru_cell(l, channels);
  if (is_one_of(type, "ConvLSTM1D ConvLSTM2D ConvLSTM3D")) return conv_lstm_cell(l, channels);
  refuse("the cell {} is not supported; export the model as a SavedModel", quote(type));
}

// A .keras file names the cells of a stack after their classes, and numbers the repeats.
std::string stacked_cell_name(const std::string& type, std::map<std::string, int>& seen) {
  const std::string name =
      type == "LSTMCell" ? "lstm_cell" : (type == "GRUCell" ? "gru_cell" : "simple_rnn_cell");
  const int repeats = seen[name]++;
  return repeats == 0 ? name : fmt::format("{}_{}", name, repeats);
}

}  // namespace

std::vector<Cell> read_cells(Layer& layer, int64_t channels) {
  const Config spec = layer.type == "RNN" ? layer.config["cell"] : Config{};
  if (spec["class_name"].text("") != "StackedRNNCells") return {read_cell(layer, "cell", spec, channels)};

  if (spec["config"]["reverse_state_order"].flag(false)) refuse("reverse_state_order is not supported");
  std::vector<Cell> cells;
  std::map<std::string, int> seen;
  for (const Config& inner : spec["config"]["cells"].items()) {
    const std::string name = stacked_cell_name(inner["class_name"].text(), seen);
    cells.push_back(read_cell(layer, "cell/cells/" + name, inner, channels));
    channels = cells.back().units;
  }
  require(!cells.empty(), "its stack has no cells");
  return cells;
}

}  // namespace thaw::core::keras
