#include "ops/late_axis.h"

#include "base/text.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/known.h"

namespace thaw::core {
namespace {

const OpDef& wrapped_op(const Attrs& attrs) {
  for (const OpDef* op : {&op::concat, &op::split, &op::gather}) {
    if (op->name == attrs.text("op")) return *op;
  }
  refuse("the axis of {} must be a constant", quote(attrs.text("op")));
}

void infer_late_axis(Infer& in) {
  require_integers(in, in.count() - 1);
  const int64_t results = &wrapped_op(in.attrs) == &op::split ? checked_part_count(in.attrs) : 1;
  in.results.assign(results, {in.dtype(0), Shape::unranked()});
}

void run_late_axis(KernelCall& k) {
  std::vector<Tensor> operands;
  for (int i = 0; i + 1 < k.count(); ++i) operands.push_back(k[i]);
  Attrs attrs = k.attrs;
  attrs.set("axis", k[k.count() - 1].to_int());
  std::vector<Tensor> results = evaluate(wrapped_op(attrs), attrs, std::move(operands));
  for (int i = 0; i < k.output_count(); ++i) k.set_output(i, std::move(results[i]));
}

}  // namespace

const OpDef op::late_axis{"LateAxis", {2, Arity::kAny}, infer_late_axis, run_late_axis};

Vals along_axis(const OpDef& op, Vals operands, Val axis, Attrs attrs) {
  if (const Tensor* known = axis.known_value()) {
    attrs.set("axis", known->to_int());
    return axis.builder().add_all(op, operands, std::move(attrs));
  }
  operands.push_back(axis);
  attrs.set("op", std::string(op.name));
  return axis.builder().add_all(op::late_axis, operands, std::move(attrs));
}

}  // namespace thaw::core
