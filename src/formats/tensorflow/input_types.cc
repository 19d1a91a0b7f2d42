#include "formats/tensorflow/input_types.h"

#include "base/text.h"
#include "formats/tensorflow/op_kinds.h"

namespace thaw::core {
namespace {

// Up to this version, a Placeholder wrote an unknown shape as that of a scalar.
constexpr int kLastAmbiguousScalarVersion = 21;

Type pipeline_type(std::string_view op, const Attrs& attrs, int index) {
  const auto& dtypes =
      attrs.get<std::vector<DType>>(op.starts_with("Queue") ? "component_types" : "output_types");
  require(index < std::ssize(dtypes), "it has no output {}", index);
  const auto shapes = attrs.get_or<std::vector<Shape>>("output_shapes", {});
  Type type{dtypes[index], index < std::ssize(shapes) ? shapes[index] : Shape::unranked()};
  // The size of a training batch does not bind inference.
  if (type.shape.rank() > 0) type.shape.set(0, kUnknown);
  return type;
}

}  // namespace

std::optional<Type> declared_type(const SourceGraph& graph, Port port) {
  const std::string_view op = graph[port.node].op;
  if (is_one_of(op, kPipelineOps)) return pipeline_type(op, graph.attrs(port.node), port.index);
  if (!op.starts_with("Placeholder")) return std::nullopt;
  require(port.index == 0, "it has no output {}", port.index);
  const Attrs attrs = graph.attrs(port.node);
  Type type{attrs.dtype("dtype"), attrs.get_or("shape", Shape::unranked())};
  if (op == "Placeholder" && type.shape.rank() == 0 &&
      graph.model().producer_version() <= kLastAmbiguousScalarVersion)
    type.shape = Shape::unranked();
  return type;
}

}  // namespace thaw::core
