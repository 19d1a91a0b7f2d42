// TensorList, TensorArray and Optional, which are all lists.
//
// A TensorArray is changed through its handle, and TensorFlow orders those changes by threading a "flow"
// number through them. Here the flow is the list itself, which makes the ops pure, and the handle is the list
// as it was made.
#include "ops/list.h"

#include "lower/families.h"
#include "lower/loops.h"
#include "ops/elementwise.h"

namespace thaw::core {
namespace {

Val integer(const Call& c, int value) { return c.builder.number(value, DType::int32); }
Val any_shape(const Call& c) { return element_shape(c.builder, Shape::unranked()); }
Shape shape_attr(const Call& c, std::string_view name) { return c.attrs.get_or(name, Shape::unranked()); }
DType element_dtype(const Call& c) { return c.attrs.dtype("element_dtype"); }

Val empty_list(const Call& c, DType dtype, Val shape) { return list_new(dtype, integer(c, 0), shape); }

Vals concat(const Call& c, Val list, DType dtype, Val shape, Val unwritten_lengths = {}) {
  if (!unwritten_lengths) unwritten_lengths = c.builder.ints({});
  return c.builder.add_all(op::list_concat, {list, shape, unwritten_lengths}, {{"dtype", dtype}});
}

Val split(Val list, Val tensor, Val lengths, bool grows) {
  return build(op::list_split, {list, tensor, lengths}, {{"grows", grows}});
}

Vals new_array(const Call& c) {
  const Val shape = element_shape(c.builder, shape_attr(c, "element_shape"));
  const Val list = list_new(c.attrs.dtype("dtype"), c[0], shape, c.flag("dynamic_size", false));
  return c.op == "TensorArrayV3" ? Vals{list, list} : Vals{list};
}

// Before V3 the first flow is a plain constant.
Val array(const Call& c) {
  const Val flow = c.inputs.empty() ? c[0] : c.inputs.back();
  if (flow.dtype() == DType::list) return flow;
  if (!flow.known_value()) refuse("its flow does not come from a TensorArray op");
  return c[0];
}

// What the node and the array's declaration say of its elements.
Val array_shape(const Call& c) {
  const auto& declared = c[0].type().element;
  const Shape stated = shape_attr(c, "element_shape");
  return element_shape(c.builder, declared ? merge(stated, declared->shape) : stated);
}

// A list of variants holds lists, so a packed ragged tensor, which is a string, goes into one in a box.
bool is_packed(const Call& c, Val tensor) {
  return tensor.dtype() == DType::string && element_dtype(c) == DType::list;
}
Val as_element(const Call& c, Val tensor) { return is_packed(c, tensor) ? boxed(tensor) : tensor; }

Val map_list(const Call& c, Val list, DType from, DType to, FunctionRef<Val(Val)> function) {
  return for_range(integer(c, 0), list_length(list), {empty_list(c, to, any_shape(c))},
                   [&](Val i, const Vals& made) {
                     return Vals{list_push(made[0], function(list_get(list, i, from, any_shape(c))))};
                   })[0];
}

Val list_of_rows(const Call& c) {
  const Val rows = list_scatter(empty_list(c, c[0].dtype(), c[1]), c[0], {}, true);
  if (!is_packed(c, c[0])) return rows;
  return map_list(c, rows, DType::string, DType::list, [](Val row) { return boxed(row); });
}

Val stacked_rows(const Call& c) {
  const Val shape = c.count() > 1 ? c[1] : any_shape(c);
  const int64_t length = c.integer("num_elements", -1);
  if (element_dtype(c) != DType::list) return list_stack(c[0], element_dtype(c), shape, length);
  const Val packed =
      map_list(c, c[0], DType::list, DType::string, [](Val box) { return unboxed(box, DType::string); });
  return list_stack(packed, DType::string, element_shape(c.builder, {}), length);
}

// An Optional is a list that is empty or holds one list for each component, as their types differ.
Val optional_of(const Call& c) {
  Val optional = empty_list(c, DType::list, any_shape(c));
  for (const Val component : c.inputs) optional = list_push(optional, boxed(component));
  return optional;
}

Vals optional_components(const Call& c) {
  Vals components;
  for (const DType dtype : c.attrs.get<std::vector<DType>>("output_types")) {
    const Val box =
        list_get(c[0], integer(c, static_cast<int>(components.size())), DType::list, any_shape(c));
    components.push_back(unboxed(box, dtype));
  }
  return components;
}

constexpr Lowering kLowerings[] = {
    {"EmptyTensorList",
     [](Call& c) {
       return list_new(element_dtype(c), integer(c, 0), c[0], false, c.count() > 1 ? c[1] : Val{});
     }},
    {"TensorListReserve", [](Call& c) { return list_new(element_dtype(c), c[1], c[0]); }},
    {"TensorListFromTensor", [](Call& c) { return list_of_rows(c); }},
    {"TensorListScatter",
     [](Call& c) { return list_scatter(empty_list(c, c[0].dtype(), c[2]), c[0], c[1], true); }},
    {"TensorListScatterV2",
     [](Call& c) { return list_scatter(list_new(c[0].dtype(), c[3], c[2]), c[0], c[1], true); }},
    {"TensorListScatterIntoExistingList", [](Call& c) { return list_scatter(c[0], c[1], c[2], true); }},
    {"TensorListSplit", [](Call& c) { return split(empty_list(c, c[0].dtype(), c[1]), c[0], c[2], true); }},
    {"TensorListLength", [](Call& c) { return list_length(c[0]); }},
    {"TensorListElementShape",
     [](Call& c) { return build(op::list_shape, {c[0]}, {{"dtype", c.attrs.dtype("shape_type")}}); }},
    {"TensorListResize", [](Call& c) { return build(op::list_resize, {c[0], c[1]}); }},
    {"TensorListConcatLists", [](Call& c) { return build(op::list_join, {c[0], c[1]}); }},
    {"TensorListSetItem",
     [](Call& c) {
       return list_set(c[0], c[1], as_element(c, c[2]), c.flag("resize_if_index_out_of_bounds", false));
     }},
    {"TensorListPushBack", [](Call& c) { return list_push(c[0], as_element(c, c[1])); }},
    // The element shape input of these four is missing in files from before TensorFlow 1.13.
    {"TensorListPopBack",
     [](Call& c) {
       return c.builder.add_all(op::list_pop, {c[0], c.count() > 1 ? c[1] : any_shape(c)},
                                {{"dtype", element_dtype(c)}});
     }},
    {"TensorListGetItem",
     [](Call& c) { return list_get(c[0], c[1], element_dtype(c), c.count() > 2 ? c[2] : any_shape(c)); }},
    {"TensorListGather",
     [](Call& c) { return list_gather(c[0], c[1], element_dtype(c), c.count() > 2 ? c[2] : any_shape(c)); }},
    {"TensorListStack", [](Call& c) { return stacked_rows(c); }},
    {"TensorListConcat",
     [](Call& c) {
       return concat(c, c[0], element_dtype(c), element_shape(c.builder, shape_attr(c, "element_shape")));
     },
     1},
    {"TensorListConcatV2", [](Call& c) { return concat(c, c[0], element_dtype(c), c[1], c[2]); }, 1},

    {"TensorArray TensorArrayV2 TensorArrayV3", [](Call& c) { return new_array(c); }, 0},
    {"TensorArraySize TensorArraySizeV2 TensorArraySizeV3", [](Call& c) { return list_length(array(c)); }},
    {"TensorArrayWrite TensorArrayWriteV2 TensorArrayWriteV3",
     [](Call& c) { return list_set(array(c), c[1], c[2]); }, 0},
    {"TensorArrayScatter TensorArrayScatterV2 TensorArrayScatterV3",
     [](Call& c) { return list_scatter(array(c), c[2], c[1], false); }, 0},
    {"TensorArrayUnpack", [](Call& c) { return list_scatter(array(c), c[1], {}, false); }, 0},
    {"TensorArraySplit TensorArraySplitV2 TensorArraySplitV3",
     [](Call& c) { return split(array(c), c[1], c[2], false); }, 0},
    {"TensorArrayRead TensorArrayReadV2 TensorArrayReadV3",
     [](Call& c) { return list_get(array(c), c[1], c.attrs.dtype("dtype"), array_shape(c)); }},
    {"TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3",
     [](Call& c) { return list_gather(array(c), c[1], c.attrs.dtype("dtype"), array_shape(c)); }},
    {"TensorArrayPack", [](Call& c) { return list_stack(array(c), c.attrs.dtype("dtype"), array_shape(c)); }},
    {"TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3",
     [](Call& c) {
       const Shape shape = Shape{kUnknown} + shape_attr(c, "element_shape_except0");
       return concat(c, array(c), c.attrs.dtype("dtype"), element_shape(c.builder, shape));
     },
     1},
    {"TensorArrayClose TensorArrayCloseV2 TensorArrayCloseV3", [](Call&) { return Vals{}; }},

    {"OptionalFromValue OptionalNone", [](Call& c) { return optional_of(c); }, 0},
    {"OptionalHasValue", [](Call& c) { return greater(list_length(c[0]), 0); }},
    {"OptionalGetValue", [](Call& c) { return optional_components(c); }},
};

}  // namespace

Family list_lowerings() { return kLowerings; }

}  // namespace thaw::core
