#include "ops/sequence.h"

#include "ops/known.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

void infer_reverse_sequences(Infer& in) {
  require_integers(in, 1);
  const Shape& x = in.shape(0);
  const int64_t batch_axis = in.attrs.integer("batch_axis");
  require(!x.has_rank() || x.normalize_axis(batch_axis) != x.normalize_axis(in.attrs.integer("time_axis")),
          "axis {} cannot be both the batch and the time", batch_axis);
  require(compatible(x[batch_axis], in.shape(1, 1)[0]), "a batch of {} cannot have {} lengths", x[batch_axis],
          in.shape(1)[0]);
  in.result(in.dtype(0), x);
}

void run_reverse_sequences(KernelCall& k) {
  const Shape& x = k[0].shape();
  const int batch_axis = x.normalize_axis(k.attrs.integer("batch_axis"));
  const int time_axis = x.normalize_axis(k.attrs.integer("time_axis"));
  const PerAxis strides = row_major_strides(x);
  const int64_t step = strides[time_axis];
  Tensor& result = k.output();
  int64_t start = 0;
  for (const int64_t length : k[1].to_ints()) {
    require(length >= 0 && length <= x[time_axis], "a sequence of {} steps cannot have the length {}",
            x[time_axis], length);
    StridedCopy backwards(start + (length - 1) * step, start);
    StridedCopy rest(start + length * step, start + length * step);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis == time_axis) {
        backwards.loop(length, -step, step);
        rest.loop(x[axis] - length, step, step);
      } else if (axis != batch_axis) {
        backwards.loop(x[axis], strides[axis], strides[axis]);
        rest.loop(x[axis], strides[axis], strides[axis]);
      }
    }
    backwards.run(k[0], result);
    rest.run(k[0], result);
    start += strides[batch_axis];
  }
}

void infer_trace_beams(Infer& in) {
  if (in.common_dtype(0, 4) != DType::int32) refuse_dtype(in.dtype(0));
  in.shape(3, 0);
  in.result(DType::int32,
            merge(merge(in.shape(0, 3), in.shape(1, 3)), {kUnknown, in.shape(2, 1)[0], kUnknown}));
}

void run_trace_beams(KernelCall& k) {
  const int64_t batches = k[0].dim(1), beams = k[0].dim(2);
  const int32_t* tokens = k[0].data<int32_t>();
  const int32_t* parents = k[1].data<int32_t>();
  const int32_t end_token = k[3].item<int32_t>();
  const std::span<int32_t> result = k.output().elements<int32_t>();
  std::ranges::fill(result, end_token);
  for (int64_t batch = 0; batch < batches && !result.empty(); ++batch) {
    const int64_t length = std::clamp<int64_t>(k[2].data<int32_t>()[batch], 0, k[0].dim(0));
    const auto at = [&](int64_t time, int64_t beam) { return (time * batches + batch) * beams + beam; };
    for (int64_t beam = 0; beam < beams; ++beam) {
      int64_t ancestor = beam;
      for (int64_t time = length - 1; time >= 0; --time) {
        require(ancestor >= 0 && ancestor < beams, "parent {} is out of range for {} beams", ancestor, beams);
        result[at(time, beam)] = tokens[at(time, ancestor)];
        ancestor = parents[at(time, ancestor)];
      }
      for (int64_t time = 1; time < length; ++time) {
        if (result[at(time - 1, beam)] == end_token) result[at(time, beam)] = end_token;
      }
    }
  }
}

}  // namespace

const OpDef op::reverse_sequences{"ReverseSequences", {2}, infer_reverse_sequences, run_reverse_sequences};
const OpDef op::trace_beams{"TraceBeams", {4}, infer_trace_beams, run_trace_beams};

Val reverse_sequences(Val x, Val lengths, int64_t batch_axis, int64_t time_axis) {
  return build(op::reverse_sequences, {x, lengths}, {{"batch_axis", batch_axis}, {"time_axis", time_axis}});
}

Val trace_beams(Val tokens, Val parents, Val lengths, Val end_token) {
  return build(op::trace_beams, {tokens, parents, lengths, end_token});
}

}  // namespace thaw::core
