#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (records, a default for each column) -> the columns, in the types of their defaults. A field that is empty
// or is the text "missing" takes the default, and is an error if that is empty. Also the "delimiter", whether
// fields may be in "quotes", and the ascending "columns" to read: all if there are none.
extern const OpDef decode_csv;
}  // namespace op

}  // namespace thaw::core
