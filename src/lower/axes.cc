#include "lower/axes.h"

#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/range.h"
#include "ops/shape.h"

namespace thaw::core {

Val extend_to_rank(Val x, Val rank) {
  const Val ones = broadcast_to(x.builder().ints({1}), expand_dims(rank - rank_of(x), 0));
  return reshape(x, concat({shape_of(x), ones}, 0));
}

Val reduce_whole(Reduction function, Val x) { return reduce(function, x, range(rank_of(x))); }

}  // namespace thaw::core
