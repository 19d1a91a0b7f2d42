#include "formats/tensorflow/assets.h"

#include "base/text.h"
#include "ir/builder.h"
#include "ops/table.h"

namespace thaw::core {

std::string read_asset(const ModelFolder& folder, const std::string& path) {
  const std::string name = path.substr(path.find_last_of("/\\") + 1);
  for (const std::string& place : {path, "assets/" + name, name}) {
    if (!folder.could_hold(place)) continue;
    if (const auto file = folder.open(place)) return std::string(file->bytes());
  }
  fail("the asset {} is missing; assets are read only from the model's folder, so put it in {}", quote(name),
       quote((folder.path() / "assets").string()));
}

void load_vocabularies(Graph& graph, const ModelFolder& folder) {
  for (Node* node = graph.first(); node; node = graph.after(*node)) {
    for (const auto& region : node->regions()) load_vocabularies(*region, folder);
    if (!node->is(op::table_read_text)) continue;
    const Tensor* path = node->input(1)->type.known_value();
    if (!path) refuse("{} reads a file whose name is only known at run time", node->describe());
    Builder builder(graph, node);
    const Val contents = builder.constant(Tensor::scalar(read_asset(folder, path->item<std::string>())));
    node->set_inputs({node->input(0), contents.value()});
  }
}

}  // namespace thaw::core
