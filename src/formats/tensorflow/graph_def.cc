#include "formats/tensorflow/graph_def.h"

#include "formats/tensorflow/entry.h"
#include "formats/tensorflow/library.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/op_kinds.h"
#include "graph.pb.h"

namespace thaw::core {

Imported import_graph_def(const MappedFile& file, const ImportOptions& options) {
  require(options.signature.empty() && options.tags.empty(),
          "a GraphDef has no signatures or tags; choose its tensors with --inputs and --outputs");
  const auto def = std::make_shared<proto::GraphDef>();
  parse_message(file, "GraphDef", *def);
  require(def->node_size() > 0, "the GraphDef has no nodes; export the model again");
  Imported imported;
  imported.module.entries.push_back(import_entry(SourceModel(def), {}, options, imported.report));
  return imported;
}

Strings structural_ops() {
  Strings ops{"PlaceholderWithDefault"};
  for (const std::string_view names :
       {kPlaceholderOps, kPipelineOps, kDataflowOps, kCallOps, kIfOps, kCaseOps, kWhileOps}) {
    for (const std::string_view name : words(names)) ops.emplace_back(name);
  }
  return ops;
}

}  // namespace thaw::core
