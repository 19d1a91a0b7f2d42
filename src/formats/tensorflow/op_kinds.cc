#include "formats/tensorflow/op_kinds.h"

#include "formats/tensorflow/source_graph.h"

namespace thaw::core {

std::string_view plain_twin(std::string_view op) {
  const bool is_twin = op.starts_with("Ref") && (op == "RefIdentity" || is_one_of(op, kDataflowOps));
  return is_twin ? op.substr(3) : op;
}

bool is_update(std::string_view op) {
  return is_optimizer(op) || op.starts_with("ResourceScatter") ||
         is_one_of(op,
                   "Assign AssignAdd AssignSub AssignVariableOp AssignAddVariableOp AssignSubVariableOp "
                   "ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax "
                   "ScatterNdUpdate ScatterNdAdd ScatterNdSub ScatterNdMin ScatterNdMax CountUpTo "
                   "ResourceCountUpTo StridedSliceAssign ResourceStridedSliceAssign");
}

bool is_optimizer(std::string_view op) {
  return op.starts_with("Apply") || op.starts_with("SparseApply") || op.starts_with("ResourceApply") ||
         op.starts_with("ResourceSparseApply");
}

bool is_summary(std::string_view op) {
  return is_one_of(op,
                   "ScalarSummary HistogramSummary ImageSummary AudioSummary AudioSummaryV2 TensorSummary "
                   "TensorSummaryV2 MergeSummary WriteSummary WriteScalarSummary WriteHistogramSummary "
                   "WriteImageSummary WriteAudioSummary WriteGraphSummary WriteRawProtoSummary "
                   "FlushSummaryWriter CreateSummaryFileWriter");
}

bool is_random(std::string_view op) {
  return op.starts_with("Random") ||
         is_one_of(op, "TruncatedNormal ParameterizedTruncatedNormal Multinomial");
}

std::string_view why_never_run(std::string_view op) {
  if (is_one_of(op, "PyFunc PyFuncStateless EagerPyFunc"))
    return "it calls Python code that is not in the file; cut the graph around it with --inputs or --outputs";
  if (is_one_of(
          op,
          "ReadFile MatchingFiles ImmutableConst ReaderRead ReaderReadV2 ReaderReadUpTo ReaderReadUpToV2 "
          "Restore RestoreSlice RestoreV2 TFRecordDataset TFRecordDatasetV2 TextLineDataset"))
    return "Thaw never lets a model read files; name its output in --inputs and feed that";
  if (is_one_of(op, "WriteFile Save SaveSlices SaveV2 MergeV2Checkpoints"))
    return "Thaw never lets a model write files; name the tensors before it in --outputs";
  return "";
}

}  // namespace thaw::core
