#pragma once

#include <string_view>

#include "ir/builder.h"

namespace thaw::core {

// A tensor with a label on each axis. Axes with one label are the same index.
struct Labelled {
  Val value;
  Ints labels;
};

// The product of one or two operands, summed over every label that `result` lacks, as matrix products and
// transposes.
Val contract(std::vector<Labelled> operands, const Ints& result);

// The same for an equation with its result spelled out, such as "...ij,jk->...ik".
Val einsum(std::string_view equation, const Vals& operands);

}  // namespace thaw::core
