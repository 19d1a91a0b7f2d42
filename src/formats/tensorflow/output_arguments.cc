#include "formats/tensorflow/output_arguments.h"

#include <unordered_map>

#include "formats/tensorflow/source_graph.h"
#include "ops/custom.h"

namespace thaw::core {
namespace {

struct Row {
  std::string_view ops;
  std::string_view arguments;
};

constexpr Row kRows[] = {
    {"ApproxTopK TopK TopKV2", "values indices"},
    {"BatchSelfAdjointEigV2 Eig SelfAdjointEigV2", "e v"},
    {"BatchSvd Svd", "s u v"},
    {"BlockLSTM BlockLSTMV2 LSTMBlockCell", "i cs f o ci co h"},
    {"BroadcastGradientArgs", "r0 r1"},
    {"CTCBeamSearchDecoder",
     "decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths log_probability"},
    {"CTCGreedyDecoder", "decoded_indices decoded_values decoded_shape log_probability"},
    {"CTCLoss CTCLossV2", "loss gradient"},
    {"CombinedNonMaxSuppression", "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"CudnnRNN", "output output_h output_c reserve_space"},
    {"CudnnRNNParamsToCanonical", "weights*num_params biases*num_params"},
    {"CudnnRNNParamsToCanonicalV2", "weights*num_params_weights biases*num_params_biases"},
    {"CudnnRNNV2 CudnnRNNV3", "output output_h output_c reserve_space host_reserved"},
    {"DecodeProtoV2", "sizes values*output_types"},
    {"DecodeWav", "audio sample_rate"},
    {"DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation",
     "result_indices result_values result_shape"},
    {"DeserializeManySparse DeserializeSparse", "sparse_indices sparse_values sparse_shape"},
    {"FractionalAvgPool FractionalMaxPool", "output row_pooling_sequence col_pooling_sequence"},
    {"FusedBatchNorm FusedBatchNormV2", "y batch_mean batch_variance reserve_space_1 reserve_space_2"},
    {"FusedBatchNormV3", "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"GRUBlockCell", "r u c h"},
    {"GenerateBoundingBoxProposals", "rois roi_probabilities"},
    {"IsotonicRegression", "output segments"},
    {"ListDiff", "out idx"},
    {"LogMatrixDeterminant", "sign log_abs_determinant"},
    {"LookupTableExport LookupTableExportV2", "keys values"},
    {"Lu", "lu p"},
    {"MaxPoolWithArgmax", "output argmax"},
    {"Merge RefMerge", "output value_index"},
    {"NonMaxSuppressionV4", "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", "selected_indices selected_scores valid_outputs"},
    {"ParseExample",
     "sparse_indices*Nsparse sparse_values*sparse_types sparse_shapes*Nsparse dense_values*Tdense"},
    {"ParseExampleV2",
     "sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse dense_values*Tdense "
     "ragged_values*ragged_value_types ragged_row_splits*ragged_split_types"},
    {"ParseSequenceExample",
     "context_sparse_indices*Ncontext_sparse context_sparse_values*context_sparse_types "
     "context_sparse_shapes*Ncontext_sparse context_dense_values*Tcontext_dense "
     "feature_list_sparse_indices*Nfeature_list_sparse feature_list_sparse_values*feature_list_sparse_types "
     "feature_list_sparse_shapes*Nfeature_list_sparse feature_list_dense_values*feature_list_dense_types "
     "feature_list_dense_lengths*Nfeature_list_dense"},
    {"ParseSequenceExampleV2",
     "context_sparse_indices*Ncontext_sparse context_sparse_values*context_sparse_types "
     "context_sparse_shapes*Ncontext_sparse context_dense_values*Tcontext_dense "
     "context_ragged_values*context_ragged_value_types context_ragged_row_splits*context_ragged_split_types "
     "feature_list_sparse_indices*Nfeature_list_sparse feature_list_sparse_values*feature_list_sparse_types "
     "feature_list_sparse_shapes*Nfeature_list_sparse feature_list_dense_values*feature_list_dense_types "
     "feature_list_dense_lengths*Nfeature_list_dense "
     "feature_list_ragged_values*feature_list_ragged_value_types "
     "feature_list_ragged_outer_splits*feature_list_ragged_split_types "
     "feature_list_ragged_inner_splits*feature_list_ragged_split_types"},
    {"ParseSingleExample",
     "sparse_indices*num_sparse sparse_values*sparse_types sparse_shapes*num_sparse dense_values*Tdense"},
    {"ParseSingleSequenceExample",
     "context_sparse_indices*Ncontext_sparse context_sparse_values*context_sparse_types "
     "context_sparse_shapes*Ncontext_sparse context_dense_values*Tcontext_dense "
     "feature_list_sparse_indices*Nfeature_list_sparse feature_list_sparse_values*feature_list_sparse_types "
     "feature_list_sparse_shapes*Nfeature_list_sparse feature_list_dense_values*feature_list_dense_types"},
    {"Qr", "q r"},
    {"QuantizeDownAndShrinkRange QuantizeV2 QuantizedConcat QuantizedConcatV2 QuantizedReshape Requantize",
     "output output_min output_max"},
    {"QuantizedAdd QuantizedMul", "z min_z max_z"},
    {"QuantizedAvgPool QuantizedConv2D QuantizedMaxPool", "output min_output max_output"},
    {"QuantizedBiasAdd", "output min_out max_out"},
    {"QuantizedInstanceNorm", "y y_min y_max"},
    {"QuantizedMatMul", "out min_out max_out"},
    {"QuantizedRelu QuantizedRelu6 QuantizedReluX", "activations min_activations max_activations"},
    {"QuantizedResizeBilinear", "resized_images out_min out_max"},
    {"RaggedCross", "output_values output_row_splits"},
    {"RaggedFillEmptyRows", "output_value_rowids output_values empty_row_indicator reverse_index_map"},
    {"RaggedGather", "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values"},
    {"RaggedRange", "rt_nested_splits rt_dense_values"},
    {"RaggedTensorFromVariant", "output_nested_splits*output_ragged_rank output_dense_values"},
    {"RaggedTensorToSparse", "sparse_indices sparse_values sparse_dense_shape"},
    {"RefSwitch Switch", "output_false output_true"},
    {"RegexSplitWithOffsets", "tokens begin_offsets end_offsets row_splits"},
    {"RequantizationRange", "output_min output_max"},
    {"SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox",
     "begin size bboxes"},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", "loss backprop"},
    {"SparseAdd", "sum_indices sum_values sum_shape"},
    {"SparseConcat SparseCross SparseCrossHashed SparseCrossV2 SparseReduceMaxSparse SparseReduceSumSparse "
     "SparseFeatureCrossV2 SparseSlice",
     "output_indices output_values output_shape"},
    {"DenseCountSparseOutput RaggedCountSparseOutput SparseCountSparseOutput",
     "output_indices output_values output_dense_shape"},
    {"SparseFillEmptyRows", "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseReorder SparseSparseMaximum SparseSparseMinimum", "output_indices output_values"},
    {"SparseReshape", "output_indices output_shape"},
    {"SparseSplit", "output_indices*num_split output_values*num_split output_shape*num_split"},
    {"StatelessRandomGetKeyCounter", "key counter"},
    {"StatelessRandomGetKeyCounterAlg", "key counter alg"},
    {"StringNGrams", "ngrams ngrams_splits"},
    {"StringSplit StringSplitV2", "indices values shape"},
    {"TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", "value lengths"},
    {"TensorArrayV3", "handle flow"},
    {"TensorListConcat TensorListConcatV2", "tensor lengths"},
    {"TensorListPopBack", "output_handle tensor"},
    {"UnicodeDecode", "row_splits char_values"},
    {"UnicodeDecodeWithOffsets", "row_splits char_values char_to_byte_starts"},
    {"Unique UniqueV2", "y idx"},
    {"UniqueWithCounts UniqueWithCountsV2", "y idx count"},
    {"WordpieceTokenizeWithOffsets", "output_values output_row_lengths start_values limit_values"},
};

}  // namespace

std::string_view output_arguments(std::string_view op) {
  if (const CustomOp* custom = find_custom_op(op)) return custom->output_arguments;
  static const auto by_op = [] {
    std::unordered_map<std::string_view, std::string_view> found;
    for (const Row& row : kRows) {
      for (const std::string_view name : words(row.ops)) found[name] = row.arguments;
    }
    return found;
  }();
  const auto found = by_op.find(op);
  return found == by_op.end() ? "" : found->second;
}

}  // namespace thaw::core
