#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (x, axes) {function, keep_dims}. No axes reduce nothing. min and max are NaN if any element is.
extern const OpDef reduce;
// (x, axis) {function: min or max, dtype} -> where the first extreme element is. NaN is passed over.
extern const OpDef arg_reduce;
// (x, axis) {function: sum, prod or logsumexp, exclusive, reverse}
extern const OpDef cumulative;
// (x) {log}, along the last axis.
extern const OpDef softmax;
}  // namespace op

enum class Reduction : uint8_t { sum, mean, prod, min, max, all, any, logsumexp };

// The attribute "function" as an enumerator, and back.
Reduction reduction_function(const Attrs& attrs);
std::string to_string(Reduction function);

Val reduce(Reduction function, Val x, Val axes, bool keep_dims = false);
Val reduce(Reduction function, Val x, const Ints& axes, bool keep_dims = false);
Val arg_reduce(Reduction function, Val x, Val axis, DType dtype = DType::int64);
Val cumulative(Reduction function, Val x, Val axis, bool exclusive = false, bool reverse = false);
Val softmax(Val x);
Val log_softmax(Val x);

}  // namespace thaw::core
