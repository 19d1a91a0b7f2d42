#pragma once

#include "formats/tensorflow/source_graph.h"
#include "ir/type.h"

namespace thaw::core {

// The type that a placeholder, a queue or an iterator declares; nothing for any other node.
std::optional<Type> declared_type(const SourceGraph& graph, Port port);

// A value as typed after --set ("false", "0.5", "1,2,3"). One number fills a shape that is fixed.
Tensor parse_value(const std::string& text, const Type& type);

}  // namespace thaw::core
