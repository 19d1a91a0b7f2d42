#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (bool scalar, data...) {message, summarize} -> nothing. Unless the scalar is true, it fails with the
// message and the first `summarize` elements of each of the data.
extern const OpDef assertion;
}  // namespace op

void assert_that(Val holds, std::string message, const Vals& data = {}, int64_t summarize = 3);

}  // namespace thaw::core
