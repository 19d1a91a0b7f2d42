#include "formats/tensorflow/assets.h"

#include "base/file.h"
#include "base/text.h"
#include "ir/builder.h"
#include "ops/table.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

std::string read_asset(const fs::path& folder, const std::string& path) {
  const std::string name = path.substr(path.find_last_of("/\\") + 1);
  for (const fs::path& place : {folder / path, folder / "assets" / name, folder / name}) {
    std::error_code error;
    if (!is_inside(place.lexically_normal(), folder)) continue;
    const fs::path real = fs::canonical(place, error);
    if (error) continue;
    require(
        is_inside(real, folder),
        "the asset {} is a link that leads out of the model's folder; put a copy of the file in its place",
        quote(place.string()));
    return std::string(MappedFile::open(real)->bytes());
  }
  fail("the asset {} is missing; assets are read only from the model's folder, so put it in {}", quote(name),
       quote((folder / "assets").string()));
}

void load_vocabularies(Graph& graph, const fs::path& folder) {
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
