#pragma once

#include "ir/builder.h"

// Connectionist temporal classification. Each op starts with (logits [time, batch, classes], lengths
// [batch]). Label sequences are a sparse matrix [batch, longest]: int64 indices [n, 2], values [n] and shape
// [2].

namespace thaw::core {

namespace op {
// {"blank", "merge_repeated"} -> indices, values, shape, and the negated sum of the chosen logits [batch, 1].
// A negative "blank" counts from the last class.
extern const OpDef ctc_greedy;
// {"beam_width", "paths", "merge_repeated"} -> the indices of each path, the values of each, the shape of
// each, and their log probabilities [batch, paths]. The last class is the blank.
extern const OpDef ctc_beam_search;
// (logits, lengths, label indices, label values) {"collapse_repeated", "merge_repeated", "ignore_longer"}
// -> the loss [batch], and its gradient by the logits. The last class is the blank.
extern const OpDef ctc_loss;
}  // namespace op

// For the kernels of these ops.

// The shape of the logits, after checking them and the lengths.
Shape ctc_logits_shape(const Infer& in);
// Fails on a length that the logits do not have.
Ints ctc_lengths(const KernelCall& k);
// log(exp(a) + exp(b))
double log_add(double a, double b);
// The log-softmax of one time step of one sequence, from float64 logits.
std::vector<double> log_probabilities(const Tensor& logits, int64_t time, int64_t sequence);

}  // namespace thaw::core
