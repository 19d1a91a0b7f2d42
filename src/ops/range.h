#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (start, limit, delta) -> the vector start, start + delta, ..., up to but not including limit.
extern const OpDef range;
}  // namespace op

Val range(Val start, Val limit, Val delta);
// 0, 1, ..., count - 1.
Val range(Val count);

}  // namespace thaw::core
