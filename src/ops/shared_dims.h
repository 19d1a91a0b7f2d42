#pragma once

#include "ir/builder.h"

namespace thaw::core {

// `shape`, with its -1 worked out where its other unknown entries are read from `x` itself. Reshaping a
// [?, 7, 7, 64] to [shape(x)[0], -1] leaves 3136, although the size of neither is known.
Val with_wildcard_resolved(Val shape, Val x);

// Whether that entry of an integer vector is sure to be the dimension of x along `axis`.
bool spells_dimension(Val vector, int64_t entry, Val x, int axis);

}  // namespace thaw::core
