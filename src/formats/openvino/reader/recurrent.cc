// The cells RNN, GRU and LSTM, and their sequences.
#include "codecs/text_file.h"
#include "formats/common/words.h"
#include "formats/openvino/reader/operation.h"
#include "lower/sequences.h"
#include "ops/matmul.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

enum class Kind : uint8_t { plain, gru, lstm };

size_t state_count(Kind kind) { return kind == Kind::lstm ? 2 : 1; }

std::function<Val(Val)> activation(N n, size_t place, const char* usual, bool is_clipped = true) {
  const Strings names = parse_list(n.data().attribute("activations").value());
  const std::string name = place < names.size() ? lowered(names[place]) : usual;
  if (!is_one_of(name, "sigmoid tanh relu")) refuse("the activation {} is not supported", quote(name));
  const double limit = is_clipped ? n.real("clip", 0) : 0;
  return [name, limit](Val x) {
    return build(op::unary, {limit > 0 ? clamp(x, -limit, limit) : x}, {{"function", name}});
  };
}

// One direction of a layer. The hidden state is the first of its states.
class Cell {
 public:
  // The weights are [gates * hidden, inputs] and [gates * hidden, hidden].
  Cell(N n, Kind kind, Val input_weights, Val recurrent_weights, Val bias)
      : n_(n),
        kind_(kind),
        input_weights_(transpose(input_weights, Ints{1, 0})),
        recurrent_weights_(transpose(recurrent_weights, Ints{1, 0})),
        bias_(bias) {
    if (kind != Kind::gru) return;
    if (!n.flag("linear_before_reset")) {
      gate_weights_ = split(recurrent_weights_, 1, 3);
      return;
    }
    const Vals parts = split(bias, 0, 4);
    bias_ = concat({parts[0], parts[1], parts[2]}, 0);
    candidate_bias_ = parts[3];
  }

  // What can be computed for all steps at once.
  Val input_sums(Val x) const { return matmul(x, input_weights_) + bias_; }

  Vals step(Val sums, const Vals& state) const {
    if (kind_ == Kind::gru) return {gru(split(sums, 1, 3), state[0])};
    sums = sums + matmul(state[0], recurrent_weights_);
    if (kind_ == Kind::plain) return {activation(n_, 0, "tanh")(sums)};
    const Vals gates = split(sums, 1, 4);  // forget, input, candidate, output
    const CellActivations chosen{activation(n_, 0, "sigmoid"), activation(n_, 1, "tanh"),
                                 activation(n_, 2, "tanh", false)};
    const LstmStep next = lstm_step({gates[1], gates[0], gates[2], gates[3]}, state[1], {chosen});
    return {next.hidden, next.cell};
  }

 private:
  // Its gates are update, reset and candidate.
  Val gru(const Vals& given, Val hidden) const {
    const CellActivations chosen{activation(n_, 0, "sigmoid"), activation(n_, 1, "tanh")};
    const Vals own = candidate_bias_
                         ? split(matmul(hidden, recurrent_weights_), 1, 3)
                         : Vals{matmul(hidden, gate_weights_[0]), matmul(hidden, gate_weights_[1])};
    const auto candidate = [&](Val reset) {
      return given[2] + (candidate_bias_ ? reset * (own[2] + candidate_bias_)
                                         : matmul(reset * hidden, gate_weights_[2]));
    };
    return gru_step(given[1] + own[1], given[0] + own[0], candidate, hidden, chosen).hidden;
  }

  N n_;
  Kind kind_;
  Val input_weights_, recurrent_weights_, bias_;
  Val candidate_bias_;  // of a GRU that resets after its product
  Vals gate_weights_;   // of one that resets before
};

bool is_zero(Val x) {
  return x.known_value() && identical(*x.known_value(), Tensor::zeros(x.dtype(), x.shape()));
}

void require_plain_gates(N n, Val peepholes) {
  n.choice("weights_format", "fico");
  if (n.flag("input_forget") || (peepholes && !is_zero(peepholes)))
    refuse("peepholes and coupled gates are not supported");
}

// The inputs are x, the states, and the weights.
Vals one_step(N n, Kind kind) {
  const size_t weights = 1 + state_count(kind);
  require_plain_gates(n, n.optional(weights + 3));
  const Cell cell(n, kind, n[weights], n[weights + 1], n[weights + 2]);
  return cell.step(cell.input_sums(n[0]), kind == Kind::lstm ? Vals{n[1], n[2]} : Vals{n[1]});
}

// The inputs are x [batch, time, features], the states [batch, directions, hidden], the lengths, and the
// weights.
Vals sequence(N n, Kind kind) {
  const std::string direction = n.choice("direction", "forward reverse bidirectional");
  const size_t states = state_count(kind);
  require_plain_gates(n, n.optional(states + 5));
  const Val x = transpose(n[0], Ints{1, 0, 2});
  const Tensor* known = n[states + 1].known_value();
  const bool is_whole =
      known && x.shape()[0] != kUnknown && known->to_ints() == Ints(known->size(), x.shape()[0]);
  std::vector<Vals> parts(states + 1);
  for (int64_t i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const auto weights = [&](size_t place) { return index_axis(n[states + 2 + place], 0, i); };
    const Cell cell(n, kind, weights(0), weights(1), weights(2));
    Vals initial;
    for (size_t state = 0; state < states; ++state) initial.push_back(index_axis(n[1 + state], 1, i));
    const Recurrence done = run_sequences(
        cell.input_sums(x), is_whole ? Val{} : n[states + 1], initial, true, i == 1 || direction == "reverse",
        [&](Val sums, const Vals& state) { return cell.step(sums, state); });
    parts[0].push_back(transpose(done.outputs[0], Ints{1, 0, 2}));
    for (size_t state = 0; state < states; ++state) parts[1 + state].push_back(done.state[state]);
  }
  Vals outputs;
  for (const Vals& directions : parts) outputs.push_back(stack(directions, 1));
  return outputs;
}

constexpr OpRule kRules[] = {
    {"RNNCell", [](N n) { return one_step(n, Kind::plain); }},
    {"GRUCell", [](N n) { return one_step(n, Kind::gru); }},
    {"LSTMCell", [](N n) { return one_step(n, Kind::lstm); }},
    {"RNNSequence", [](N n) { return sequence(n, Kind::plain); }},
    {"GRUSequence", [](N n) { return sequence(n, Kind::gru); }},
    {"LSTMSequence", [](N n) { return sequence(n, Kind::lstm); }},
};

}  // namespace

OpRules recurrent_rules() { return kRules; }

}  // namespace thaw::core::openvino
