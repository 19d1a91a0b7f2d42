// Sparse tensors, and the decoders that give them.
#include "ops/sparse.h"

#include "formats/export/recipes.h"
#include "ops/ctc.h"
#include "ops/positions.h"

namespace thaw::core::exporting {
namespace {

Val as_vector(Val x) { return with_shape(x, Shape::of_rank(1)); }
Val as_matrix(Val x) { return with_shape(x, Shape::of_rank(2)); }

Val strides_for(Val shape) {
  return cumulative(Reduction::prod, shape, shape.builder().number(0, DType::int32), true, true);
}

Val row_major_positions(Val indices, Val shape) {
  return reduce(Reduction::sum, as_matrix(indices) * strides_for(as_vector(shape)), Ints{1});
}

Replacement expand_sparse_to_dense(const Site& s) {
  const Val shape = as_long(s[1]);
  const Val indices = as_long(known_rank(s[0]) == 2 ? s[0] : expand_dims(flat(s[0]), 1));
  const Val dense = filled(s[3], {reduce(Reduction::prod, shape, Ints{0})});
  return reshape(scatter_rows(Combine::replace, dense, row_major_positions(indices, shape), s[2]), shape);
}

Replacement expand_sparse_reshape(const Site& s) {
  const Val wanted = as_vector(s[2]);
  const Val rest =
      reduce(Reduction::prod, s[1], Ints{0}) / maximum(abs(reduce(Reduction::prod, wanted, Ints{0})), 1);
  const Val shape = select(less(wanted, 0), rest, wanted), sizes = maximum(shape, 1);
  const Val places = expand_dims(row_major_positions(s[0], s[1]), 1);
  // As in TensorFlow, the first coordinate is whatever the others leave.
  const Val quotients = places / strides_for(sizes);
  return Vals{select(equal(positions(shape), 0), quotients, floor_mod(quotients, sizes)), shape};
}

Replacement expand_sparse_reorder(const Site& s) {
  const Val order = ascending_order(row_major_positions(s[0], s[2]));
  return Vals{gather(s[0], order), gather(s[1], order)};
}

Replacement expand_sparse_fill_rows(const Site& s) {
  const Val given = as_matrix(s[0]);
  const Val is_empty = equal(scatter_rows(Combine::replace, zeros(cut_axis(s[2], 0, 0, 1), DType::int32),
                                          index_axis(given, 1, 0), s.builder.number(1, DType::int32)),
                             0);
  const Val added = true_positions(as_vector(is_empty));
  const Val added_indices = expand_dims(added, 1) * as_long(equal(positions(given, 1), 0));
  const Val indices = concat({given, added_indices}, 0);
  const Val values = concat({s[1], filled(s[3], {length(added)})}, 0);
  const Val order = ascending_order(index_axis(indices, 1, 0));
  return Vals{gather(indices, order), gather(values, order), is_empty,
              cut_axis(invert_permutation(order), 0, 0, length(given))};
}

Replacement expand_ctc_greedy(const Site& s) {
  const Val logits = transpose(s[0], {1, 0, 2});
  const Val best = arg_reduce(Reduction::max, logits, s.builder.number(2, DType::int32));
  const Val blank = floor_mod(s.attrs.integer("blank"), length(logits, 2));
  const Val is_inside = less(positions(logits, 1), expand_dims(as_vector(as_long(s[1])), 1));
  Val is_kept = logical_and(is_inside, not_equal(best, blank));
  if (s.attrs.flag("merge_repeated")) {
    is_kept = logical_and(is_kept, not_equal(best, cut_axis(pad_axis(best, 1, 1, 0, blank), 1, 0, -1)));
  }
  const Val counts = cumulative(Reduction::sum, as_long(is_kept), s.builder.number(1, DType::int32));
  const Val kept = true_positions(flat(is_kept));
  const Val longest = reduce(Reduction::max, pad_axis(flat(counts), 0, 1, 0), Ints{0});
  const Val scores = select(is_inside, reduce(Reduction::max, logits, Ints{2}), 0);
  return Vals{stack({kept / maximum(length(logits, 1), 1), gather(flat(counts), kept) - 1}, 1),
              gather(flat(best), kept), longs(s.builder, {length(logits), longest}),
              -reduce(Reduction::sum, scores, Ints{1}, true)};
}

}  // namespace

Rules sparse_rules() {
  return {
      {"expand_sparse_to_dense", &op::sparse_to_dense, expanding<expand_sparse_to_dense>},
      {"expand_sparse_reshape", &op::sparse_reshape, expanding<expand_sparse_reshape>},
      {"expand_sparse_reorder", &op::sparse_reorder, expanding<expand_sparse_reorder>},
      {"expand_sparse_fill_rows", &op::sparse_fill_rows, expanding<expand_sparse_fill_rows>},
      {"expand_ctc_greedy", &op::ctc_greedy, expanding<expand_ctc_greedy>},
  };
}

}  // namespace thaw::core::exporting
