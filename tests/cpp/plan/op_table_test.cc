#include "formats/plan/op_table.h"

#include <gmock/gmock.h>

#include <sstream>

namespace thaw::core::plan {
namespace {

// Plans in users' hands hold these names. Add a new op's; never change or remove one.
constexpr const char* kNames = R"(
ArgMaxPool ArgReduce AsString Assert BatchToSpace Binary Bincount Bitcast BroadcastShapes BroadcastTo Case
Cast Cholesky Color CombinedNms Concat Constant Conv ConvTranspose CropAndResize Cross CtcBeamSearch
CtcGreedy CtcLoss Cumulative Custom Dataset DecodeCsv DecodePicture DecodeRaw DecodeWav DepthToSpace Dilate
DrawBoxes EnsureShape ExpandDims Fft Fingerprint FormatTensors Gather GatherNd HashBucket Histogram If
InTopK Inverse InvertPermutation JpegShape KeepBand LRN LU LateAxis ListConcat ListGather ListGet ListJoin
ListLength ListNew ListPop ListResize ListScatter ListSet ListShape ListSplit LogDeterminant MatMul Mfcc Nms
Nonzero OneHot PackBand Pad ParseExample ParseNumber Partition Patches Pool ProjectiveTransform QR
RaggedGather RaggedPack RaggedRange RaggedToDense RaggedToSparse RaggedUnpack RandomClasses RandomFloats
RandomIntegers RandomPermutation RandomSeed RandomStream Range RealFft Reduce ReduceJoin RegexMatch
RegexReplace RegexSplit Reshape Resize Reverse ReverseSequences Roll SVD ScaleAndTranslate Scatter
SearchSorted SegmentJoin SegmentReduce Select SelfAdjointEigen SetBand SetOperation SetSize ShapeOf Slice
Softmax Solve SpaceToBatch SpaceToDepth SparseConcat SparseFillRows SparseReorder SparseReshape SparseSlice
SparseToDense Special Spectrogram Split Squeeze Stack Stitch StridedSlice StringJoin StringLength StringMap
StringNgrams StringSplit Substring Table TableExport TableFind TableInsert TableReadText TableRemove
TableSize Tile TopK TraceBeams Transpose Unary UnicodeDecode UnicodeEncode UnicodeMap UnicodeScript
UnicodeTranscode Unique UnpackBand UnravelIndex UpdateSlice Variable VariableIsSet VariableRead
VariableReference VariableWrite While Wordpiece
Dequantize Quantize WidenWeights
)";

TEST(OpTable, HasEachReleasedNameOnce) {
  Strings released;
  std::istringstream words(kNames);
  for (std::string word; words >> word;) released.push_back(word);
  Strings names;
  for (const OpDef* op : stored_ops()) {
    EXPECT_EQ(find_op(op->name), op) << "two ops are named " << op->name;
    names.emplace_back(op->name);
  }
  std::ranges::sort(names);
  std::ranges::sort(released);
  EXPECT_THAT(names, testing::ContainerEq(released));
}

TEST(OpTable, LeavesOutWhatIsNoNodeOfAPortableGraph) {
  for (const char* name : {"FusedConv", "Yield", ""}) EXPECT_EQ(find_op(name), nullptr);
}

}  // namespace
}  // namespace thaw::core::plan
