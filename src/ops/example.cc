#include "ops/example.h"

#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "codecs/example.h"
#include "ops/rows.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

using DTypes = std::vector<DType>;

struct Features {
  explicit Features(const Attrs& attrs)
      : sparse_keys(attrs.get<Strings>("sparse_keys")),
        sparse_types(attrs.get<DTypes>("sparse_types")),
        dense_keys(attrs.get<Strings>("dense_keys")),
        dense_shapes(attrs.get<std::vector<Shape>>("dense_shapes")),
        ragged_keys(attrs.get<Strings>("ragged_keys")),
        ragged_types(attrs.get<DTypes>("ragged_types")),
        split_types(attrs.get<DTypes>("ragged_split_types")) {}

  const Strings& sparse_keys;
  const DTypes& sparse_types;
  const Strings& dense_keys;
  const std::vector<Shape>& dense_shapes;
  const Strings& ragged_keys;
  const DTypes& ragged_types;
  const DTypes& split_types;
};

DType feature_type(DType dtype) {
  require(dtype == DType::float32 || dtype == DType::int64 || dtype == DType::string,
          "a feature cannot be {}", dtype);
  return dtype;
}

void check_dense_feature(const Shape& shape, const Shape& fallback) {
  require(shape.is_static() || (shape.has_rank() && shape.slice(1).is_static()),
          "only the first dimension of a feature may be unknown, and the shape is {}", shape);
  const int64_t given = fallback.size();
  require(shape.is_static() ? given == 0 || compatible(given, shape.size()) : compatible(given, 1),
          "a feature of shape {} cannot have a default of shape {}", shape, fallback);
}

void infer_parse_example(Infer& in) {
  const Features features(in.attrs);
  require_dtype(in, 0, DType::string);
  const Shape& batch = in.shape(0);
  require(batch.rank() <= 1, "the examples should be a scalar or a vector, and have the shape {}", batch);
  require(features.sparse_keys.size() == features.sparse_types.size() &&
              features.dense_keys.size() == features.dense_shapes.size() &&
              std::ssize(features.dense_keys) == in.count() - 1 &&
              features.ragged_keys.size() == features.ragged_types.size() &&
              features.ragged_keys.size() == features.split_types.size(),
          "the features' keys, types, shapes and defaults differ in number");

  const int64_t rank = batch.has_rank() ? batch.rank() + 1 : kUnknown;
  for (size_t i = 0; i < features.sparse_keys.size(); ++i) in.result(DType::int64, {kUnknown, rank});
  for (const DType dtype : features.sparse_types) in.result(feature_type(dtype), {kUnknown});
  for (size_t i = 0; i < features.sparse_keys.size(); ++i) in.result(DType::int64, {rank});
  for (int i = 1; i < in.count(); ++i) {
    check_dense_feature(features.dense_shapes[i - 1], in.shape(i));
    in.result(feature_type(in.dtype(i)), batch + features.dense_shapes[i - 1]);
  }
  for (const DType dtype : features.ragged_types) in.result(feature_type(dtype), {kUnknown});
  for (const DType dtype : features.split_types) {
    require(is_index(dtype), "row splits cannot be {}", dtype);
    in.result(dtype, {splits_count(batch.size())});
  }
}

// One feature of every example in the batch.
struct Column {
  Column(std::span<const Example> examples, const std::string& key, DType dtype) : key(key), dtype(dtype) {
    for (const Example& example : examples) {
      const auto found = example.find(key);
      const Tensor* list = found == example.end() ? nullptr : &found->second;
      if (list && list->dtype() != dtype) {
        fail("the feature {} of example {} is {}, and the model needs {}", quote(key), lists.size(),
             list->dtype(), dtype);
      }
      lists.push_back(list);
      splits.push_back(splits.back() + (list ? list->size() : 0));
    }
  }

  Tensor concatenated() const {
    Tensor values = Tensor::allocate(dtype, {splits.back()});
    for (size_t i = 0; i < lists.size(); ++i) {
      if (lists[i]) copy_elements(*lists[i], 0, values, splits[i], lists[i]->size());
    }
    return values;
  }

  const std::string& key;
  DType dtype;
  std::vector<const Tensor*> lists;  // null where an example lacks the feature
  Ints splits = {0};
};

Tensor fixed_length(const Column& column, const Shape& batch, const Shape& shape, const Tensor& fallback) {
  const int64_t width = shape.size();
  Tensor values = Tensor::allocate(column.dtype, batch + shape);
  for (int64_t i = 0; i < std::ssize(column.lists); ++i) {
    if (!column.lists[i] && fallback.size() == 0)
      fail("example {} lacks the feature {} ({}{}), which has no default", i, quote(column.key), column.dtype,
           shape);
    const Tensor& list = column.lists[i] ? *column.lists[i] : fallback;
    if (list.size() != width)
      fail("the feature {} of example {} has {} values, and the model needs {}", quote(column.key), i,
           list.size(), width);
    copy_elements(list, 0, values, i * width, width);
  }
  return values;
}

Tensor padded(const Column& column, const Shape& batch, const Shape& step_shape, const Tensor& padding) {
  const int64_t step = step_shape.size();
  const int64_t width = longest_row(column.splits);
  for (int64_t i = 0; i < std::ssize(column.lists); ++i) {
    const int64_t count = column.splits[i + 1] - column.splits[i];
    if (count > 0 && (step == 0 || count % step != 0))
      fail("the feature {} of example {} has {} values, and the model needs a multiple of {}",
           quote(column.key), i, count, step);
  }
  Tensor values = Tensor::allocate(column.dtype, batch + Shape{width == 0 ? 0 : width / step} + step_shape);
  fill_elements(values, padding);
  for (int64_t i = 0; i < std::ssize(column.lists); ++i) {
    if (const Tensor* list = column.lists[i]) copy_elements(*list, 0, values, i * width, list->size());
  }
  return values;
}

std::vector<Example> parse_all(const Tensor& serialized) {
  constexpr int64_t kCostOfOne = 5000;
  std::vector<Example> examples(serialized.size());
  parallel_ranges(serialized.size(), kCostOfOne, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      examples[i] = with_context([&] { return fmt::format("example {}", i); },
                                 [&] { return parse_example(serialized.data<std::string>()[i]); });
    }
  });
  return examples;
}

// An example that is not in a batch has no dimension for it.
void set_sparse_feature(KernelCall& k, const Column& column, int first_output, int stride) {
  const int64_t longest = longest_row(column.splits);
  Ints positions(k[0].rank() == 0 ? longest : 0);
  std::iota(positions.begin(), positions.end(), 0);
  const bool is_batch = k[0].rank() == 1;
  k.set_output(first_output, is_batch ? sparse_indices_of(column.splits)
                                      : Tensor::of_ints(positions).reshaped({longest, 1}));
  k.set_output(first_output + stride, column.concatenated());
  k.set_output(first_output + 2 * stride,
               Tensor::of_ints(is_batch ? Ints{k[0].size(), longest} : Ints{longest}));
}

void parse_examples(KernelCall& k) {
  const Features features(k.attrs);
  const std::vector<Example> examples = parse_all(k[0]);
  const int sparse_count = static_cast<int>(features.sparse_keys.size());
  for (int i = 0; i < sparse_count; ++i)
    set_sparse_feature(k, {examples, features.sparse_keys[i], features.sparse_types[i]}, i, sparse_count);

  int output = 3 * sparse_count;
  for (int i = 1; i < k.count(); ++i) {
    const Column column(examples, features.dense_keys[i - 1], k[i].dtype());
    const Shape& shape = features.dense_shapes[i - 1];
    k.set_output(output++, shape.is_static() ? fixed_length(column, k[0].shape(), shape, k[i])
                                             : padded(column, k[0].shape(), shape.slice(1), k[i]));
  }
  const int ragged_count = static_cast<int>(features.ragged_keys.size());
  for (int i = 0; i < ragged_count; ++i) {
    const Column column(examples, features.ragged_keys[i], features.ragged_types[i]);
    k.set_output(output + i, column.concatenated());
    k.set_output(output + ragged_count + i, Tensor::of_ints(column.splits, features.split_types[i]));
  }
}

}  // namespace

const OpDef op::parse_example{
    .name = "ParseExample",
    .operands = {1, Arity::kAny},
    .infer = infer_parse_example,
    .reference = parse_examples,
};

std::map<std::string, DType> example_feature_types(const Graph& graph) {
  std::map<std::string, DType> types;
  graph.walk([&](const Node& node) {
    if (!node.is(op::parse_example)) return;
    const Features features(node.attrs());
    for (size_t i = 0; i < features.sparse_keys.size(); ++i)
      types[features.sparse_keys[i]] = features.sparse_types[i];
    for (size_t i = 0; i < features.dense_keys.size(); ++i)
      types[features.dense_keys[i]] = node.input(i + 1)->type.dtype;
    for (size_t i = 0; i < features.ragged_keys.size(); ++i)
      types[features.ragged_keys[i]] = features.ragged_types[i];
  });
  return types;
}

}  // namespace thaw::core
