#include "formats/export/cautions.h"

#include "base/text.h"
#include "formats/export/names.h"
#include "ops/assertion.h"
#include "ops/conv.h"
#include "ops/nms.h"

namespace thaw::core::exporting {
namespace {

bool has_open_groups(const Node& node) {
  if (!node.is(op::conv) && !node.is(op::conv_transpose)) return false;
  const Value* images = node.is(op::conv) ? node.input(0) : node.output();
  return images->type.shape[-1] == kUnknown || node.input(1)->type.shape[-2] == kUnknown;
}

std::string_view caution_for(const Node& node) {
  if (node.is(op::assertion))
    return "assertions are left out, so a feed that the source rejects may get an answer";
  if (node.is(op::combined_nms))
    return "among boxes of exactly equal score, combined NMS may keep others than TensorFlow, or reorder "
           "them";
  if (has_open_groups(node)) {
    return "a convolution over an open number of channels is written with one group, and fails on a feed "
           "that "
           "needs more; --shape settles it";
  }
  return {};
}

}  // namespace

Cautions::Cautions(const Graph& graph) {
  graph.walk([&](const Node& node) {
    if (const std::string_view caution = caution_for(node); !caution.empty()) add(caution, name_of(node));
  });
}

void Cautions::add(std::string_view caution, const std::string& name) {
  names_[std::string(caution)].insert(name);
}

void Cautions::report(const std::function<void(std::string_view)>& warn) const {
  if (!warn) return;
  for (const auto& [caution, names] : names_) {
    const std::string others = names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "";
    warn(fmt::format("at {}{}: {}", quote(*names.begin()), others, caution));
  }
}

}  // namespace thaw::core::exporting
