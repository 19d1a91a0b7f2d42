#include "ops/ctc.h"

#include <cmath>

#include "base/convert.h"
#include "base/parallel.h"
#include "ops/known.h"

namespace thaw::core {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

void infer_ctc_loss(Infer& in) {
  const Shape logits = ctc_logits_shape(in);
  require(compatible(in.shape(2), {in.shape(3, 1)[0], 2}), "the labels have the indices {} and the values {}",
          in.shape(2), in.shape(3));
  in.result(in.dtype(0), {logits[1]});
  in.result(in.dtype(0), logits);
}

// A blank, or a label beyond it, ends a sequence.
std::vector<Ints> read_labels(const KernelCall& k) {
  const int64_t blank = k[0].dim(2) - 1;
  const Ints indices = k[2].to_ints();
  const Ints values = k[3].to_ints();
  std::vector<Ints> sequences(k[0].dim(1));
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t row = indices[2 * i];
    require(row >= 0 && row < std::ssize(sequences), "a label is in sequence {} of {}", row,
            sequences.size());
    require(values[i] >= 0, "a label cannot be {}", values[i]);
    Ints& labels = sequences[row];
    require(labels.empty() || labels.back() < blank || values[i] >= blank, "the label {} comes after a blank",
            values[i]);
    if (labels.empty() || labels.back() != values[i] || !k.attrs.flag("collapse_repeated"))
      labels.push_back(values[i]);
  }
  for (Ints& labels : sequences) std::erase_if(labels, [&](int64_t label) { return label >= blank; });
  return sequences;
}

using Table = std::vector<std::vector<double>>;  // by time

// For each time and state, the log probability of all the ways to arrive there, without that step's own.
Table arrivals(const Table& steps, const Ints& states, bool merges) {
  const int64_t blank = states[0];
  Table arrived(steps.size(), std::vector<double>(states.size(), kNever));
  std::fill_n(arrived[0].begin(), std::min<size_t>(2, states.size()), 0);
  for (size_t t = 1; t < steps.size(); ++t) {
    const auto from = [&](size_t s) { return arrived[t - 1][s] + steps[t - 1][states[s]]; };
    for (size_t s = 0; s < states.size(); ++s) {
      double sum = merges || states[s] == blank ? from(s) : kNever;
      if (s >= 1) sum = log_add(sum, from(s - 1));
      if (s >= 2 && states[s] != blank && !(merges && states[s] == states[s - 2]))
        sum = log_add(sum, from(s - 2));
      arrived[t][s] = sum;
    }
  }
  return arrived;
}

// Gives the loss of one sequence, and turns its log probabilities into the gradient.
double sequence_loss(Table& steps, const Ints& labels, bool merges) {
  Ints states(2 * labels.size() + 1, std::ssize(steps[0]) - 1);  // the labels, with a blank around each
  for (size_t i = 0; i < labels.size(); ++i) states[2 * i + 1] = labels[i];
  const Table forward = arrivals(steps, states, merges);
  const Table backward = arrivals({steps.rbegin(), steps.rend()}, {states.rbegin(), states.rend()}, merges);
  const auto through = [&](size_t t, size_t s) {
    return forward[t][s] + steps[t][states[s]] + backward[steps.size() - 1 - t][states.size() - 1 - s];
  };
  double total = kNever;
  for (size_t s = 0; s < states.size(); ++s) total = log_add(total, through(0, s));
  for (size_t t = 0; t < steps.size(); ++t) {
    std::vector<double> gradient = steps[t];
    for (double& part : gradient) part = std::exp(part);
    for (size_t s = 0; s < states.size() && total != kNever; ++s)
      gradient[states[s]] -= std::exp(through(t, s) - total);
    steps[t] = std::move(gradient);
  }
  return -total;
}

void run_ctc_loss(KernelCall& k) {
  const Tensor logits = convert(k[0], DType::float64);
  const Ints lengths = ctc_lengths(k);
  const std::vector<Ints> labels = read_labels(k);
  Tensor losses = Tensor::zeros(DType::float64, {logits.dim(1)});
  Tensor gradient = Tensor::zeros(DType::float64, logits.shape());
  parallel_for(logits.dim(1), [&](int64_t i) {
    const bool is_longer = std::ssize(labels[i]) > lengths[i];
    if (lengths[i] == 0 || (is_longer && k.attrs.flag("ignore_longer"))) return;
    require(!is_longer, "sequence {} has {} labels and only {} time steps", i, labels[i].size(), lengths[i]);
    Table steps(lengths[i]);
    for (int64_t t = 0; t < lengths[i]; ++t) steps[t] = log_probabilities(logits, t, i);
    losses.data<double>()[i] = sequence_loss(steps, labels[i], k.attrs.flag("merge_repeated"));
    for (int64_t t = 0; t < lengths[i]; ++t)
      std::ranges::copy(steps[t], gradient.data<double>() + (t * logits.dim(1) + i) * logits.dim(2));
  });
  k.set_output(0, convert(losses, k[0].dtype()));
  k.set_output(1, convert(gradient, k[0].dtype()));
}

}  // namespace

const OpDef op::ctc_loss{
    .name = "CtcLoss", .operands = {4}, .infer = infer_ctc_loss, .reference = run_ctc_loss};

Shape ctc_logits_shape(const Infer& in) {
  if (!is_float(in.dtype(0))) refuse_dtype(in.dtype(0));
  require_integers(in, 1);
  const Shape logits = in.shape(0, 3);
  require(logits[2] != 0, "the logits {} have no classes", logits);
  require(compatible(in.shape(1), {logits[1]}), "the lengths {} do not fit the logits {}", in.shape(1),
          logits);
  return logits;
}

Ints ctc_lengths(const KernelCall& k) {
  Ints lengths = k[1].to_ints();
  for (const int64_t length : lengths)
    require(length >= 0 && length <= k[0].dim(0), "a sequence of {} time steps cannot have the length {}",
            k[0].dim(0), length);
  return lengths;
}

double log_add(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNever ? a : a + std::log1p(std::exp(b - a));
}

std::vector<double> log_probabilities(const Tensor& logits, int64_t time, int64_t sequence) {
  const double* first = logits.data<double>() + (time * logits.dim(1) + sequence) * logits.dim(2);
  std::vector<double> step(first, first + logits.dim(2));
  const double largest = std::ranges::max(step);
  double sum = 0;
  for (const double logit : step) sum += std::exp(logit - largest);
  const double offset = largest + std::log(sum);
  for (double& logit : step) logit -= offset;
  return step;
}

}  // namespace thaw::core
