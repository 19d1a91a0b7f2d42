#pragma once

#include "cpu/kernels/packed.h"
#include "cpu/kernels/simd/products.h"

namespace thaw::core::cpu {

// A product that takes as long as its weights take to arrive. B is the one packed matrix, so the depth, the
// columns and `b` of `product` are not read.
//
// Weights that are a little too large for the cache would all be gone by their next use if they were always
// read in one order. A caller that uses them again at once alternates `goes_backwards`.
void multiply_few_rows(const simd::PlainProduct& product, const PackedMatrices& b,
                       bool goes_backwards = false);

}  // namespace thaw::core::cpu
