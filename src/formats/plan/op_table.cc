#include "formats/plan/op_table.h"

#include <unordered_map>

#include "ops/assertion.h"
#include "ops/audio.h"
#include "ops/blocks.h"
#include "ops/color.h"
#include "ops/control.h"
#include "ops/conv.h"
#include "ops/csv.h"
#include "ops/ctc.h"
#include "ops/custom.h"
#include "ops/dataset.h"
#include "ops/decode.h"
#include "ops/diagonal.h"
#include "ops/elementwise.h"
#include "ops/example.h"
#include "ops/fft.h"
#include "ops/gather.h"
#include "ops/hash.h"
#include "ops/join.h"
#include "ops/late_axis.h"
#include "ops/layout.h"
#include "ops/linalg.h"
#include "ops/list.h"
#include "ops/lrn.h"
#include "ops/matmul.h"
#include "ops/nms.h"
#include "ops/number_text.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/patches.h"
#include "ops/pool.h"
#include "ops/positions.h"
#include "ops/quantize.h"
#include "ops/ragged.h"
#include "ops/random.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/regex.h"
#include "ops/resize.h"
#include "ops/scatter.h"
#include "ops/segment.h"
#include "ops/sequence.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/sparse.h"
#include "ops/special.h"
#include "ops/strings.h"
#include "ops/table.h"
#include "ops/tokens.h"
#include "ops/unicode.h"
#include "ops/variable.h"
#include "ops/warp.h"

namespace thaw::core::plan {
namespace {

// clang-format off
constexpr const OpDef* kStoredOps[] = {
    &op::arg_max_pool, &op::arg_reduce, &op::as_string, &op::assertion, &op::batch_to_space, &op::binary,
    &op::bincount, &op::bitcast, &op::broadcast_shapes, &op::broadcast_to, &op::cast, &op::cholesky,
    &op::color, &op::combined_nms, &op::concat, &op::constant, &op::conv, &op::conv_transpose,
    &op::crop_and_resize, &op::cross, &op::ctc_beam_search, &op::ctc_greedy, &op::ctc_loss, &op::cumulative,
    &op::custom, &op::dataset, &op::decode_csv, &op::decode_picture, &op::decode_raw, &op::decode_wav,
    &op::depth_to_space, &op::dilate, &op::draw_boxes, &op::ensure_shape, &op::expand_dims, &op::fft,
    &op::fingerprint, &op::format_tensors, &op::gather, &op::gather_nd, &op::hash_bucket, &op::histogram,
    &op::if_else, &op::in_top_k, &op::inverse, &op::invert_permutation, &op::jpeg_shape, &op::keep_band,
    &op::late_axis, &op::list_concat, &op::list_gather, &op::list_get, &op::list_join, &op::list_length,
    &op::list_new, &op::list_pop, &op::list_resize, &op::list_scatter, &op::list_set, &op::list_shape,
    &op::list_split, &op::log_determinant, &op::lrn, &op::lu, &op::matmul, &op::mfcc, &op::nms,
    &op::nonzero, &op::one_hot, &op::pack_band, &op::pad, &op::parse_example, &op::parse_number,
    &op::partition, &op::patches, &op::pool, &op::projective_transform, &op::qr, &op::ragged_gather,
    &op::ragged_pack, &op::ragged_range, &op::ragged_to_dense, &op::ragged_to_sparse, &op::ragged_unpack,
    &op::random_classes, &op::random_floats, &op::random_integers, &op::random_permutation,
    &op::random_seed, &op::random_stream, &op::range, &op::real_fft, &op::reduce, &op::reduce_join,
    &op::regex_match, &op::regex_replace, &op::regex_split, &op::reshape, &op::resize, &op::reverse,
    &op::reverse_sequences, &op::roll, &op::scale_and_translate, &op::scatter, &op::search_sorted,
    &op::segment_join, &op::segment_reduce, &op::select, &op::select_case, &op::self_adjoint_eigen,
    &op::set_band, &op::set_operation, &op::set_size, &op::shape_of, &op::slice, &op::softmax, &op::solve,
    &op::space_to_batch, &op::space_to_depth, &op::sparse_concat, &op::sparse_fill_rows,
    &op::sparse_reorder, &op::sparse_reshape, &op::sparse_slice, &op::sparse_to_dense, &op::special,
    &op::spectrogram, &op::split, &op::squeeze, &op::stack, &op::stitch, &op::strided_slice,
    &op::string_join, &op::string_length, &op::string_map, &op::string_ngrams, &op::string_split,
    &op::substring, &op::svd, &op::table, &op::table_export, &op::table_find, &op::table_insert,
    &op::table_read_text, &op::table_remove, &op::table_size, &op::tile, &op::top_k, &op::trace_beams,
    &op::transpose, &op::unary, &op::unicode_decode, &op::unicode_encode, &op::unicode_map,
    &op::unicode_script, &op::unicode_transcode, &op::unique, &op::unpack_band, &op::unravel_index,
    &op::update_slice, &op::variable, &op::variable_is_set, &op::variable_read, &op::variable_reference,
    &op::variable_write, &op::while_loop, &op::wordpiece,
    &op::dequantize, &op::quantize, &op::widen_weights,
};
// clang-format on

}  // namespace

std::span<const OpDef* const> stored_ops() { return kStoredOps; }

const OpDef* find_op(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const OpDef*> ops;
    for (const OpDef* op : kStoredOps) ops.emplace(op->name, op);
    return ops;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace thaw::core::plan
