#include "lower/coordinates.h"

#include "lower/arrays.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {

Val full_coordinates(Val x, Val indices, int64_t batch_axes) {
  const Val lengths = slice(dims_of(x), ints_beside(x, {batch_axes}), expand_dims(length_of(indices, -1), 0));
  indices = wrap_negative(cast(indices, DType::int64), lengths);
  if (batch_axes == 0) return indices;
  require(batch_axes < known_rank(indices), "the indices {} have no {} batch axes", indices.shape(),
          batch_axes);
  const Val column = concat({slice_axis(dims_of(indices), 0, 0, -1), x.builder().ints({1}, DType::int64)}, 0);
  Vals parts;
  for (int axis = 0; axis < batch_axes; ++axis)
    parts.push_back(broadcast_to(positions_along(indices, axis), column));
  parts.push_back(indices);
  return concat(parts, -1);
}

}  // namespace thaw::core
