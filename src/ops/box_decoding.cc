// Only rewrites make this op, from valid nodes.
#include "ops/box_decoding.h"

#include "ops/strided.h"

namespace thaw::core {
namespace {

void infer_decode_boxes(Infer& in) { in.result(DType::float32, in.attrs.get<Shape>("shape")); }

void run_decode_boxes(KernelCall& k) {
  const BoxDecoding decoding = BoxDecoding::of(k.attrs);
  const Shape grid = decoding.grid();
  const auto copy_out_of = [&, dense = row_major_strides(grid)](const BoxAccess& access) {
    StridedCopy copy(access.offset);
    for (int axis = 0; axis < grid.rank(); ++axis) copy.loop(grid[axis], access.strides[axis], dense[axis]);
    return copy;
  };
  const std::vector<Tensor> values = evaluate_steps(decoding.steps, [&](const FormulaStep& step) {
    const auto& [operand, access] = decoding.reads[step.index];
    Tensor elements = Tensor::allocate(DType::float32, grid);
    copy_out_of(access).run(k[static_cast<int>(operand)], elements);
    return elements;
  });
  Tensor& boxes = k.output();
  for (int64_t edge = 0; edge < BoxDecoding::kEdges; ++edge)
    copy_out_of(decoding.place_of(edge)).inverse().run(values[decoding.edges[edge]], boxes);
}

}  // namespace

const OpDef op::decode_boxes{"DecodeBoxes", {1, Arity::kAny}, infer_decode_boxes, run_decode_boxes};

BoxDecoding BoxDecoding::of(const Attrs& attrs) {
  BoxDecoding decoding{.shape = attrs.get<Shape>("shape"),
                       .axis = static_cast<int>(attrs.integer("axis")),
                       .steps = read_steps(attrs),
                       .edges = attrs.ints("edges")};
  const Ints& ints = attrs.ints("reads");
  for (auto at = ints.begin(); at != ints.end(); at += 2 + kMostRank) {
    decoding.reads.push_back({at[0], {at[1]}});
    std::copy_n(at + 2, kMostRank, decoding.reads.back().access.strides.begin());
  }
  return decoding;
}

Attrs BoxDecoding::to_attrs() const {
  Ints ints;
  for (const auto& [operand, access] : reads) {
    ints.insert(ints.end(), {operand, access.offset});
    ints.insert(ints.end(), access.strides.begin(), access.strides.begin() + kMostRank);
  }
  Attrs attrs = core::to_attrs(steps);
  attrs.set("shape", shape);
  attrs.set("axis", int64_t{axis});
  attrs.set("reads", ints);
  attrs.set("edges", edges);
  return attrs;
}

Shape BoxDecoding::grid() const {
  Shape grid = shape;
  grid.set(axis, 1);
  return grid;
}

BoxAccess BoxDecoding::place_of(int64_t edge) const {
  const PerAxis strides = row_major_strides(shape);
  BoxAccess place{edge * strides[axis]};
  for (int i = 0; i < shape.rank(); ++i) place.strides[i] = i == axis || shape[i] == 1 ? 0 : strides[i];
  return place;
}

}  // namespace thaw::core
