// The diagonals of tensors and matrices.
#include "ops/diagonal.h"

#include "base/text.h"
#include "lower/families.h"
#include "ops/join.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

// Before the third version of these ops, every diagonal lay at the left.
BandAlignment alignment(const Call& c) {
  if (!c.op.ends_with("V3")) return {};
  const std::string align = c.text("align", "RIGHT_LEFT");
  const BandAlignment sides{align.starts_with("RIGHT"), align.ends_with("RIGHT")};
  const auto name = [](bool is_right) { return is_right ? "RIGHT" : "LEFT"; };
  require(align == fmt::format("{}_{}", name(sides.upper_right), name(sides.lower_right)),
          "{} is not an alignment", quote(align));
  return sides;
}

Val main_diagonal(Val x) { return x.builder().number(0, DType::int32); }
Val diagonal_of(Val x) { return pack_band(x, main_diagonal(x), x.builder().number(0, x.dtype())); }

Val diagonal_matrices(Val x) {
  const Val least = x.builder().number(-1, DType::int32);
  return unpack_band(x, main_diagonal(x), least, least, x.builder().number(0, x.dtype()));
}

// Diag and DiagPart see a tensor of the shape s + s as a square matrix.
Val diag(Call& c) {
  const Val half = shape_of(c[0]);
  return reshape(diagonal_matrices(reshape(c[0], {-1})), concat({half, half}, 0));
}

Val diag_part(Call& c) {
  const Vals halves = split(shape_of(c[0]), 0, 2);
  const Val half = broadcast_shapes(halves[0], halves[1]);
  const Val side = reduce(Reduction::prod, half, {0});
  return reshape(diagonal_of(reshape(c[0], stack({side, side}))), half);
}

constexpr Lowering kLowerings[] = {
    {"Diag", [](Call& c) { return diag(c); }},
    {"DiagPart", [](Call& c) { return diag_part(c); }},
    {"MatrixDiag BatchMatrixDiag", [](Call& c) { return diagonal_matrices(c[0]); }},
    {"MatrixDiagV2 MatrixDiagV3",
     [](Call& c) { return unpack_band(c[0], c[1], c[2], c[3], c[4], alignment(c)); }},
    {"MatrixDiagPart BatchMatrixDiagPart", [](Call& c) { return diagonal_of(c[0]); }},
    {"MatrixDiagPartV2 MatrixDiagPartV3", [](Call& c) { return pack_band(c[0], c[1], c[2], alignment(c)); }},
    {"MatrixSetDiag BatchMatrixSetDiag", [](Call& c) { return set_band(c[0], c[1], main_diagonal(c[0])); }},
    {"MatrixSetDiagV2 MatrixSetDiagV3", [](Call& c) { return set_band(c[0], c[1], c[2], alignment(c)); }},
    {"MatrixBandPart BatchMatrixBandPart", [](Call& c) { return keep_band(c[0], c[1], c[2]); }},
};

}  // namespace

Family diagonal_lowerings() { return kLowerings; }

}  // namespace thaw::core
