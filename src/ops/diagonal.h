// Ops on the diagonals of the matrices in a tensor's last two axes. Diagonal 0 is the main one, and positive
// ones lie above it. A `band` is one diagonal, or the lowest and the highest of several.
//
// A band is packed as [..., diagonals, longest], highest first and without that axis for a single diagonal.
// The flags {upper_right, lower_right} say whether a shorter diagonal lies at the right end of its row.
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (matrices, band, scalar padding) {flags} -> the packed band.
extern const OpDef pack_band;
// (packed, band, rows, columns, scalar padding) {flags} -> matrices. A dimension of -1 is the least possible;
// if both are, the matrices are square.
extern const OpDef unpack_band;
// (matrices, packed, band) {flags} -> the matrices with that band replaced.
extern const OpDef set_band;
// (matrices, below, above) -> the matrices, zero beyond so many diagonals on each side; all stay if negative.
extern const OpDef keep_band;
}  // namespace op

struct BandAlignment {
  bool upper_right = false;
  bool lower_right = false;
};

Val pack_band(Val matrices, Val band, Val padding, BandAlignment alignment = {});
Val unpack_band(Val packed, Val band, Val rows, Val columns, Val padding, BandAlignment alignment = {});
Val set_band(Val matrices, Val packed, Val band, BandAlignment alignment = {});
Val keep_band(Val matrices, Val below, Val above);

}  // namespace thaw::core
