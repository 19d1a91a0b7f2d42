#pragma once

#include "formats/tensorflow/source_graph.h"
#include "ir/type.h"

namespace thaw::core {

// The type that a placeholder, a queue or an iterator declares; nothing for any other node.
std::optional<Type> declared_type(const SourceGraph& graph, Port port);

}  // namespace thaw::core
