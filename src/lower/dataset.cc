// tf.data pipelines over tensors of the graph. A dataset is a list for each component of its elements, and
// each stage is a loop that makes all of its elements at once.
#include "ops/dataset.h"

#include "lower/families.h"
#include "lower/loops.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/list.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/shape.h"

namespace thaw::core {
namespace {

using DTypes = std::vector<DType>;
using Shapes = std::vector<Shape>;

struct Dataset {
  static Dataset of(Val handle) {
    const Node* node = handle.value()->produced_by(op::dataset);
    if (!node) refuse("its dataset must come straight from another op of the pipeline");
    Dataset dataset{{}, node->attrs().get<DTypes>("types"), node->attrs().get<Shapes>("shapes")};
    for (Value* list : node->inputs()) dataset.lists.emplace_back(handle.builder(), list);
    return dataset;
  }

  // With no lists yet: what the node says of its elements.
  static Dataset declared_by(const Call& c) {
    Dataset dataset{{},
                    c.attrs.get<DTypes>(c.attrs.has("output_types") ? "output_types" : "Toutput_types"),
                    c.attrs.get<Shapes>("output_shapes")};
    require(!dataset.types.empty() && dataset.types.size() == dataset.shapes.size(),
            "it has {} types for {} shapes", dataset.types.size(), dataset.shapes.size());
    if (std::ranges::any_of(dataset.types, is_object))
      refuse("a dataset of sparse tensors, ragged tensors or datasets is not supported");
    return dataset;
  }

  Val handle() const { return build(op::dataset, lists, {{"types", types}, {"shapes", shapes}}); }
  Val length() const { return cast(list_length(lists[0]), DType::int64); }
  Val shape(size_t component) const { return element_shape(lists[0].builder(), shapes[component]); }
  Val get(size_t component, Val index) const {
    return list_get(lists[component], index, types[component], shape(component));
  }
  Vals element(Val index) const {
    Vals components;
    for (size_t i = 0; i < lists.size(); ++i) components.push_back(get(i, index));
    return components;
  }

  Vals lists;
  DTypes types;
  Shapes shapes;
};

Val zero(Call& c) { return c.builder.number(0, DType::int64); }

// The node's dataset, with an element for each index below `count`.
Val generate(Call& c, Val count, FunctionRef<Vals(Val)> element) {
  Dataset result = Dataset::declared_by(c);
  for (const DType dtype : result.types) result.lists.push_back(empty_list(c.builder, dtype));
  result.lists = for_range(zero(c), count, result.lists, [&](Val index, Vals lists) {
    const Vals components = element(index);
    require(components.size() == lists.size(), "its elements should have {} components, and have {}",
            lists.size(), components.size());
    for (size_t i = 0; i < lists.size(); ++i) lists[i] = list_push(lists[i], components[i]);
    return lists;
  });
  return result.handle();
}

// The rows of the tensors.
Val slices(Call& c, const Vals& tensors) {
  Dataset result = Dataset::declared_by(c);
  require(tensors.size() == result.types.size(), "it has {} tensors for {} types", tensors.size(),
          result.types.size());
  for (const Val tensor : tensors) {
    if (!result.lists.empty()) {
      assert_that(equal(dim(tensor, 0), dim(tensors[0], 0)), "the tensors differ in their first dimension",
                  {shape_of(tensors[0]), shape_of(tensor)});
    }
    result.lists.push_back(list_scatter(empty_list(c.builder, tensor.dtype()), tensor, {}, true));
  }
  return result.handle();
}

Val one_element(Call& c) {
  Vals rows = c.inputs;
  for (Val& tensor : rows) tensor = expand_dims(tensor, 0);
  return slices(c, rows);
}

// The function also takes the inputs that it captures, which come after the dataset.
Vals call_on(Call& c, Vals element) {
  const Vals captured = c.range(1, 1 + c.attrs.get_or("Targuments", DTypes{}).size());
  element.insert(element.end(), captured.begin(), captured.end());
  return c.call_function("f", element);
}

Val map(Call& c) {
  const Dataset source = Dataset::of(c[0]);
  return generate(c, source.length(), [&](Val index) { return call_on(c, source.element(index)); });
}

// `stacked(component, first, last)` gives one component of the batch of those elements.
Val batches(Call& c, const Dataset& source, Val drops_remainder, FunctionRef<Val(size_t, Val, Val)> stacked) {
  const Val size = c[1];
  assert_that(greater(size, 0), "the batch size must be positive", {size});
  const Val length = source.length();
  Val count = (length + minimum(size, length) - 1) / maximum(minimum(size, length), 1);
  if (drops_remainder) count = select(drops_remainder, length / size, count);
  return generate(c, count, [&](Val index) {
    const Val first = index * size;
    const Val last = first + minimum(size, length - first);
    Vals components;
    for (size_t i = 0; i < source.lists.size(); ++i) components.push_back(stacked(i, first, last));
    return components;
  });
}

Val batch(Call& c) {
  const Dataset source = Dataset::of(c[0]);
  return batches(c, source, c.op == "BatchDataset" ? Val{} : c.inputs.back(),
                 [&](size_t i, Val first, Val last) {
                   const Val indices = range(first, last, c.builder.number(1, DType::int64));
                   return list_gather(source.lists[i], indices, source.types[i], source.shape(i));
                 });
}

// A dimension of -1 in `wanted` is the largest among the elements.
Val padded_stack(const Dataset& source, size_t component, Val first, Val last, Val wanted, Val padding) {
  const auto shape_at = [&](Val index) { return shape_of(source.get(component, index), DType::int64); };
  const Val none = zeros_like(wanted);
  const Val largest = for_range(first, last, {none}, [&](Val index, const Vals& so_far) {
    return Vals{maximum(so_far[0], shape_at(index))};
  })[0];
  const Val target = select(less(wanted, 0), largest, wanted);
  const DType dtype = source.types[component];
  const Val padded =
      for_range(first, last, {empty_list(first.builder(), dtype)}, [&](Val index, const Vals& list) {
        const Val margins = stack({none, target - shape_at(index)}, 1);
        return Vals{list_push(list[0], pad(source.get(component, index), margins, padding))};
      })[0];
  return list_stack(padded, dtype, element_shape(first.builder(), Shape::unranked()));
}

Val padded_batch(Call& c) {
  const Dataset source = Dataset::of(c[0]);
  const size_t count = source.lists.size();
  const Val drops_remainder = c.op == "PaddedBatchDataset" ? Val{} : c[2 + 2 * count];
  return batches(c, source, drops_remainder, [&](size_t i, Val first, Val last) {
    return padded_stack(source, i, first, last, c[2 + i], c[2 + count + i]);
  });
}

// A negative count is all the elements.
Val take_or_skip(Call& c, bool takes) {
  const Dataset source = Dataset::of(c[0]);
  const Val head = select(less(c[1], 0), source.length(), minimum(c[1], source.length()));
  if (takes) return generate(c, head, [&](Val index) { return source.element(index); });
  return generate(c, source.length() - head, [&](Val index) { return source.element(head + index); });
}

Val zip(Call& c) {
  Val length = Dataset::of(c[0]).length();
  for (const Val input : c.inputs) length = minimum(length, Dataset::of(input).length());
  return generate(c, length, [&](Val index) {
    Vals components;
    for (const Val input : c.inputs) {
      const Vals more = Dataset::of(input).element(index);
      components.insert(components.end(), more.begin(), more.end());
    }
    return components;
  });
}

Vals single_element(Call& c) {
  const Dataset source = Dataset::of(c[0]);
  assert_that(equal(source.length(), 1), "the dataset should have one element, and their number is",
              {source.length()});
  return source.element(zero(c));
}

constexpr Lowering kLowerings[] = {
    {"TensorSliceDataset", [](Call& c) { return slices(c, c.inputs); }},
    {"TensorDataset", [](Call& c) { return one_element(c); }},
    {"RangeDataset", [](Call& c) { return slices(c, {range(c[0], c[1], c[2])}); }},
    {"MapDataset ParallelMapDataset ParallelMapDatasetV2", [](Call& c) { return map(c); }},
    {"BatchDataset BatchDatasetV2 ParallelBatchDataset", [](Call& c) { return batch(c); }},
    {"PaddedBatchDataset PaddedBatchDatasetV2", [](Call& c) { return padded_batch(c); }},
    {"TakeDataset", [](Call& c) { return take_or_skip(c, true); }},
    {"SkipDataset", [](Call& c) { return take_or_skip(c, false); }},
    {"ZipDataset", [](Call& c) { return zip(c); }},
    {"DatasetToSingleElement", [](Call& c) { return single_element(c); }},
    // These tune how TensorFlow runs a pipeline.
    {"PrefetchDataset OptimizeDataset OptimizeDatasetV2 ModelDataset OptionsDataset "
     "MaxIntraOpParallelismDataset PrivateThreadPoolDataset",
     [](Call& c) { return c[0]; }},
};

}  // namespace

Family dataset_lowerings() { return kLowerings; }

}  // namespace thaw::core
