#include "formats/tensorflow/graph_def.h"

#include "formats/tensorflow/library.h"
#include "formats/tensorflow/op_kinds.h"

namespace thaw::core {

Strings structural_ops() {
  Strings ops{"PlaceholderWithDefault", "_SwitchN"};
  for (const std::string_view names :
       {kVocabularyOps, kPlaceholderOps, kPipelineOps, kDataflowOps, kCallOps, kIfOps, kCaseOps, kWhileOps}) {
    for (const std::string_view name : words(names)) ops.emplace_back(name);
  }
  return ops;
}

}  // namespace thaw::core
