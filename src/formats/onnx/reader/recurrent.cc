// RNN, GRU and LSTM.
#include <cctype>

#include "formats/common/words.h"
#include "formats/onnx/reader/operation.h"
#include "lower/activations.h"
#include "lower/recipes.h"
#include "lower/sequences.h"
#include "ops/matmul.h"

namespace thaw::core::onnx {
namespace {

using Activation = std::function<Val(Val)>;

// Hands out the layer's activations in turn. Each takes the next alpha and beta only if it has them.
class Activations {
 public:
  explicit Activations(const Operation& n)
      : n_(n),
        names_(n.attrs.get_or<Strings>("activations", {})),
        alphas_(n.attrs.get_or<std::vector<double>>("activation_alpha", {})),
        betas_(n.attrs.get_or<std::vector<double>>("activation_beta", {})) {}

  Activation next(const char* usual, bool is_clipped = true) {
    std::string name = take<std::string>(names_, usual);
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    Activation plain = named(name);
    if (!is_clipped || !n_.attrs.has("clip")) return plain;
    return [plain, limit = n_.attrs.real("clip")](Val x) { return plain(clamp(x, -limit, limit)); };
  }

 private:
  template <typename T>
  static T take(std::vector<T>& list, T fallback) {
    if (list.empty()) return fallback;
    T first = list.front();
    list.erase(list.begin());
    return first;
  }

  Activation named(const std::string& name) {
    if (is_one_of(name, "relu tanh sigmoid softplus"))
      return [name](Val x) { return build(op::unary, {x}, {{"function", name}}); };
    if (name == "softsign") return softsign;
    if (name == "leakyrelu") return [a = take(alphas_, 0.01)](Val x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu")
      return [a = take(alphas_, 1.0)](Val x) { return select(greater(x, a), x, 0); };
    if (name == "elu") return [a = take(alphas_, 1.0)](Val x) { return elu(x, a); };
    if (name == "hardsigmoid")
      return [a = take(alphas_, 0.2), b = take(betas_, 0.5)](Val x) { return clamp(x * a + b, 0, 1); };
    if (name == "affine") return [a = take(alphas_, 1.0), b = take(betas_, 0.0)](Val x) { return x * a + b; };
    require(name == "scaledtanh", "{} is not an activation", quote(name));
    return [a = take(alphas_, 1.0), b = take(betas_, 1.0)](Val x) { return a * tanh(x * b); };
  }

  const Operation& n_;
  Strings names_;
  std::vector<double> alphas_;
  std::vector<double> betas_;
};

// One direction of a layer. The hidden state is the first of a cell's states.
struct Cell {
  Val bias;  // what can be added to the input's product for all steps at once; may be unset
  std::function<Vals(Val input_sums, const Vals& state)> step;
};

struct Weights {
  Val recurrent;   // [hidden, gates * hidden]
  Val input_bias;  // both are unset if there are no biases
  Val recurrent_bias;
  Val peepholes;

  Val whole_bias() const { return input_bias ? input_bias + recurrent_bias : Val{}; }
};

Cell plain_cell(const Weights& w, Activations& activations) {
  return {w.whole_bias(), [w, activate = activations.next("tanh")](Val sums, const Vals& state) {
            return Vals{activate(sums + matmul(state[0], w.recurrent))};
          }};
}

// Its gates are update, reset and candidate.
Cell gru_cell(const Operation& n, const Weights& w, Activations& activations) {
  const CellActivations chosen{activations.next("sigmoid"), activations.next("tanh")};
  if (n.flag("linear_before_reset")) {
    return {w.input_bias, [w, chosen](Val sums, const Vals& state) {
              const Val product = matmul(state[0], w.recurrent);
              const Vals own = split(w.recurrent_bias ? product + w.recurrent_bias : product, 1, 3);
              const Vals given = split(sums, 1, 3);
              const auto candidate = [&](Val reset) { return given[2] + reset * own[2]; };
              return Vals{gru_step(given[1] + own[1], given[0] + own[0], candidate, state[0], chosen).hidden};
            }};
  }
  return {w.whole_bias(), [own = split(w.recurrent, 1, 3), chosen](Val sums, const Vals& state) {
            const Vals given = split(sums, 1, 3);
            const auto candidate = [&](Val reset) { return given[2] + matmul(reset * state[0], own[2]); };
            const auto gate = [&](size_t i) { return given[i] + matmul(state[0], own[i]); };
            return Vals{gru_step(gate(1), gate(0), candidate, state[0], chosen).hidden};
          }};
}

// Its gates are input, output, forget and candidate.
Cell lstm_cell(const Operation& n, const Weights& w, Activations& activations) {
  LstmOptions options{
      .activations = {activations.next("sigmoid"), activations.next("tanh"), activations.next("tanh", false)},
      .couples_gates = n.flag("input_forget")};
  if (w.peepholes) {
    const Vals peepholes = split(w.peepholes, 0, 3);
    options.input_peephole = peepholes[0];
    options.output_peephole = peepholes[1];
    options.forget_peephole = peepholes[2];
  }
  return {w.whole_bias(), [w, options](Val sums, const Vals& state) {
            const Vals gates = split(sums + matmul(state[0], w.recurrent), 1, 4);
            const LstmStep next = lstm_step({gates[0], gates[2], gates[3], gates[1]}, state[1], options);
            return Vals{next.hidden, next.cell};
          }};
}

Cell make_cell(const Operation& n, int64_t direction, Activations& activations) {
  Weights w{transpose(index_axis(n[2], 0, direction), Ints{1, 0})};
  if (n.optional(3)) {
    const Vals biases = split(index_axis(n[3], 0, direction), 0, 2);
    w.input_bias = biases[0];
    w.recurrent_bias = biases[1];
  }
  if (n.optional(7)) w.peepholes = index_axis(n[7], 0, direction);
  return n.op == "LSTM"  ? lstm_cell(n, w, activations)
         : n.op == "GRU" ? gru_cell(n, w, activations)
                         : plain_cell(w, activations);
}

// `x` is [time, batch, features].
Recurrence run_direction(const Operation& n, Val x, int64_t direction, bool is_backward, const Cell& cell) {
  Val sums = matmul(x, transpose(index_axis(n[1], 0, direction), Ints{1, 0}));
  if (cell.bias) sums = sums + cell.bias;
  Vals initial;
  for (size_t i = 5; i < (n.op == "LSTM" ? 7 : 6); ++i) {
    initial.push_back(n.optional(i) ? index_axis(n[i], n.flag("layout") ? 1 : 0, direction)
                                    : zeros(stack({length_of(x, 1), length_of(n[2], 2)}), x.dtype()));
  }
  return run_sequences(sums, n.optional(4), initial, n.wants(0), is_backward, cell.step);
}

Vals recurrent_layer(const Operation& n) {
  const std::string direction = n.text("direction", "forward");
  require(is_one_of(direction, "forward reverse bidirectional"), "{} is not a direction", quote(direction));
  const bool is_batch_first = n.flag("layout");
  const Val x = is_batch_first ? transpose(n[0], Ints{1, 0, 2}) : ensure_shape(n[0], Shape::of_rank(3));
  Activations activations(n);
  Vals sequences;
  std::vector<Vals> states(n.op == "LSTM" ? 2 : 1);
  for (int64_t i = 0; i < (direction == "bidirectional" ? 2 : 1); ++i) {
    const Recurrence done =
        run_direction(n, x, i, i == 1 || direction == "reverse", make_cell(n, i, activations));
    if (n.wants(0)) sequences.push_back(done.outputs[0]);
    for (size_t j = 0; j < states.size(); ++j) states[j].push_back(done.state[j]);
  }
  Vals outputs(1);
  if (n.wants(0))
    outputs[0] = is_batch_first ? transpose(stack(sequences, 2), Ints{1, 0, 2, 3}) : stack(sequences, 1);
  for (const Vals& state : states) outputs.push_back(stack(state, is_batch_first ? 1 : 0));
  return outputs;
}

constexpr OpRule kRules[] = {
    {"RNN GRU LSTM", [](Operation& n) { return recurrent_layer(n); }, OpRule::widened},
};

}  // namespace

OpRules recurrent_rules() { return kRules; }

}  // namespace thaw::core::onnx
