// Variables. A resource variable is passed around as its handle; a reference variable as a tensor that a
// VariableReference node makes, behind which an update finds the handle.
#include "lower/variable.h"

#include "lower/families.h"
#include "lower/indexing.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/scatter.h"
#include "ops/shape.h"
#include "ops/slice.h"
#include "ops/variable.h"

namespace thaw::core {
namespace {

// The shared name of a variable that is shared with no other node.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

Val declare(const Call& c) {
  Shape shape = c.attrs.get_or("shape", Shape::unranked());
  // The first version of the op could not tell a scalar from an unknown shape.
  if (c.op == "Variable" && shape.rank() == 0) shape = Shape::unranked();
  return variable(c.builder, variable_name(c.attrs, c.name), c.attrs.dtype("dtype"), shape);
}

Val declare_reference(const Call& c) {
  return build(op::variable_reference, {declare(c)}, {{"dtype", c.attrs.dtype("dtype")}});
}

bool is_handle(Val value) { return value.dtype() == DType::resource; }

Val target(const Call& c) {
  if (is_handle(c[0])) return c[0];
  const Node* reference = c[0].value()->produced_by(op::variable_reference);
  if (!reference) refuse("the variable that it works on is not known before the run");
  return {c.builder, reference->input(0)};
}

Val current(const Call& c, DType dtype) {
  return c.attrs.has(kUpdatesConstant) ? c[0] : read_variable(target(c), dtype);
}

// Freezing may have put a constant in the variable's place.
Val contents(const Call& c) { return is_handle(c[0]) ? current(c, c.attrs.dtype("dtype")) : c[0]; }

// The update of a reference gives that reference; that of a resource gives nothing.
Vals assign(const Call& c, Val value) {
  if (c.attrs.has(kUpdatesConstant)) return {value};
  write_variable(target(c), value);
  return is_handle(c[0]) ? Vals{} : Vals{c[0]};
}

Vals accumulate(const Call& c, Binary function) {
  return assign(c, binary(function, current(c, c[1].dtype()), c[1]));
}

Vals update_rows(const Call& c, Combine function) {
  return assign(c, scatter_rows(function, current(c, c[2].dtype()), c[1], c[2]));
}

Vals update_slices(const Call& c, Combine function) {
  return assign(c, scatter(function, current(c, c[2].dtype()), c[1], c[2], bad_indices(c)));
}

Val gather_rows(const Call& c) {
  int64_t batch_dims = c.integer("batch_dims", 0);
  if (batch_dims < 0 && !c[1].shape().has_rank())
    refuse("a negative batch_dims needs indices of a known rank");
  if (batch_dims < 0) batch_dims += c[1].shape().rank();
  return gather(contents(c), c[1], batch_dims, batch_dims);
}

Val count_up(const Call& c) {
  const Val count = current(c, c.attrs.dtype("T"));
  const int64_t limit = c.attrs.integer("limit");
  assert_that(less(count, limit), fmt::format("the counter has reached its limit of {}", limit));
  assign(c, count + 1);
  return count;
}

Val variable_shape(const Call& c) {
  const auto& held = c[0].type().element;
  if (is_handle(c[0]) && !held) refuse("the variable that it works on is not known before the run");
  return shape_of(is_handle(c[0]) ? current(c, held->dtype) : c[0], c.dtype("out_type", DType::int32));
}

Val is_set(const Call& c) {
  if (c[0].value()->constant()) return c.builder.constant(Tensor::scalar(true));
  return build(op::variable_is_set, {target(c)});
}

constexpr Lowering kLowerings[] = {
    {"VarHandleOp", [](Call& c) { return declare(c); }, 0},
    {"Variable VariableV2 TemporaryVariable", [](Call& c) { return declare_reference(c); }},
    {"DestroyTemporaryVariable", [](Call& c) { return current(c, c[0].dtype()); }},
    {"Snapshot DeepCopy",
     [](Call& c) {
       return c[0].value()->produced_by(op::variable_reference) ? current(c, c[0].dtype()) : c[0];
     }},
    {"ReadVariableOp", [](Call& c) { return contents(c); }},
    {"VariableShape", [](Call& c) { return variable_shape(c); }},
    {"IsVariableInitialized VarIsInitializedOp", [](Call& c) { return is_set(c); }},
    {"DisableCopyOnRead", [](Call&) { return Vals{}; }},
    {"ResourceGather", [](Call& c) { return gather_rows(c); }},
    {"ResourceGatherNd", [](Call& c) { return gather_nd(contents(c), c[1], bad_indices(c)); }},

    {"Assign AssignVariableOp", [](Call& c) { return assign(c, c[1]); }},
    {"AssignAdd AssignAddVariableOp", [](Call& c) { return accumulate(c, Binary::add); }},
    {"AssignSub AssignSubVariableOp", [](Call& c) { return accumulate(c, Binary::sub); }},
    {"CountUpTo ResourceCountUpTo", [](Call& c) { return count_up(c); }},
    {"StridedSliceAssign ResourceStridedSliceAssign",
     [](Call& c) {
       return assign(c,
                     update_slice(current(c, c[4].dtype()), c[1], c[2], c[3], c[4], SliceMasks::of(c.attrs)));
     }},
    {"ScatterUpdate ResourceScatterUpdate", [](Call& c) { return update_rows(c, Combine::replace); }},
    {"ScatterAdd ResourceScatterAdd", [](Call& c) { return update_rows(c, Combine::add); }},
    {"ScatterSub ResourceScatterSub", [](Call& c) { return update_rows(c, Combine::sub); }},
    {"ScatterMul ResourceScatterMul", [](Call& c) { return update_rows(c, Combine::mul); }},
    {"ScatterDiv ResourceScatterDiv", [](Call& c) { return update_rows(c, Combine::div); }},
    {"ScatterMin ResourceScatterMin", [](Call& c) { return update_rows(c, Combine::min); }},
    {"ScatterMax ResourceScatterMax", [](Call& c) { return update_rows(c, Combine::max); }},
    {"ScatterNdUpdate ResourceScatterNdUpdate", [](Call& c) { return update_slices(c, Combine::replace); }},
    {"ScatterNdAdd ResourceScatterNdAdd", [](Call& c) { return update_slices(c, Combine::add); }},
    {"ScatterNdSub ResourceScatterNdSub", [](Call& c) { return update_slices(c, Combine::sub); }},
    {"ScatterNdMin ResourceScatterNdMin", [](Call& c) { return update_slices(c, Combine::min); }},
    {"ScatterNdMax ResourceScatterNdMax", [](Call& c) { return update_slices(c, Combine::max); }},
};

}  // namespace

std::string variable_name(const Attrs& attrs, std::string_view node_name) {
  const auto container = attrs.get_or<std::string>("container", "");
  const auto shared_name = attrs.get_or<std::string>("shared_name", "");
  const std::string_view name = shared_name.empty() || shared_name == kAnonymous ? node_name : shared_name;
  return container.empty() ? std::string(name) : fmt::format("{}:{}", container, name);
}

Family variable_lowerings() { return kLowerings; }

}  // namespace thaw::core
