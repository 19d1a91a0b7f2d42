#include "codecs/example.h"
#include "ops/known.h"
#include "ops/ragged.h"
#include "ops/rows.h"

// A packed ragged tensor is a tf.Example, since that holds lists of numbers and strings and has a parser.

namespace thaw::core {
namespace {

std::string splits_name(size_t level) { return fmt::format("splits {}", level); }

std::string pack(const RaggedTensor& x) {
  const DType dtype = x.values.dtype();
  Example parts;
  for (size_t level = 0; level < x.splits.size(); ++level)
    parts[splits_name(level)] = Tensor::of_ints(x.splits[level]);
  parts["shape"] = Tensor::of_ints(x.values.shape().dims());
  parts[std::string(to_string(dtype))] =
      is_plain(dtype) ? Tensor::scalar(std::string(bytes_of(x.values, 0, x.values.size()))) : x.values;
  return serialize_example(parts);
}

RaggedTensor unpack(const std::string& packed, size_t ragged_rank, DType dtype) {
  const Example parts = parse_example(packed);
  const auto part = [&](const std::string& name) -> const Tensor& {
    require(parts.size() == ragged_rank + 2 && parts.contains(name),
            "a variant does not hold a {} tensor with {} ragged dimensions", dtype, ragged_rank);
    return parts.at(name);
  };
  const Shape shape(part("shape").to_ints());
  const Tensor& stored = part(std::string(to_string(dtype)));
  RaggedTensor x{std::vector<Ints>(ragged_rank)};
  if (is_plain(dtype)) {
    const std::string& bytes = stored.item<std::string>();
    require(bytes.size() == shape.size() * element_size(dtype), "a variant's values do not fit their shape");
    x.values = Tensor::view(dtype, shape, bytes.data()).clone();
  } else {
    x.values = stored.reshaped(shape);
  }
  for (size_t level = ragged_rank; level-- > 0;) {
    const int64_t count = level + 1 == ragged_rank ? shape[0] : std::ssize(x.splits[level + 1]) - 1;
    x.splits[level] = checked_splits(part(splits_name(level)), count);
  }
  return x;
}

void infer_pack(Infer& in) {
  const int levels = in.count() - 1;
  if (is_object(in.dtype(levels))) refuse("a ragged tensor of {} values is not supported", in.dtype(levels));
  in.result(DType::string, in.attrs.flag("by_rows") ? Shape{kUnknown} : Shape{});
}

void run_pack(KernelCall& k) {
  const RaggedTensor x = RaggedTensor::of(k, k.count() - 1);
  if (!k.attrs.flag("by_rows")) return k.set_output(0, Tensor::scalar(pack(x)));
  std::string* packed = k.output(0, {x.rows()}).data<std::string>();
  for (int64_t i = 0; i < x.rows(); ++i) {
    RaggedTensor row = x.take({i});
    if (row.splits.empty()) {
      row.values = row.values.row(0);
    } else {
      row.splits.erase(row.splits.begin());
    }
    packed[i] = pack(row);
  }
}

void infer_unpack(Infer& in) {
  require_dtype(in, 0, DType::string);
  const int64_t ragged_rank = in.attrs.integer("ragged_rank");
  const int rank = in.shape(0).rank();
  require(ragged_rank >= 0 && ragged_rank <= kMaxRank && rank <= std::max<int64_t>(ragged_rank, 1),
          "variants of shape {} cannot give {} ragged dimensions", in.shape(0), ragged_rank);
  for (int64_t i = 0; i < ragged_rank; ++i) in.result(splits_type(in.attrs), {kUnknown});
  in.result(in.attrs.dtype("dtype"), Shape::unranked());
}

// The values of all the parts end to end.
Tensor joined_values(std::span<const RaggedTensor> parts, DType dtype) {
  const Shape inner = parts.empty() ? Shape{} : parts[0].values.shape().slice(1);
  int64_t count = 0;
  for (const RaggedTensor& part : parts) {
    merge(inner, part.values.shape().slice(1));
    count = add_dims(count, part.values.dim(0));
  }
  Tensor values = Tensor::allocate(dtype, Shape{count} + inner);
  int64_t done = 0;
  for (const RaggedTensor& part : parts) {
    copy_elements(part.values, 0, values, done, part.values.size());
    done += part.values.size();
  }
  return values;
}

RaggedTensor stacked(std::span<const RaggedTensor> parts, size_t part_rank, DType dtype) {
  RaggedTensor whole{std::vector<Ints>(part_rank + 1, Ints{0}), joined_values(parts, dtype)};
  for (const RaggedTensor& part : parts) {
    whole.splits[0].push_back(whole.splits[0].back() + part.rows());
    for (size_t level = 0; level < part_rank; ++level) {
      Ints& splits = whole.splits[level + 1];
      const int64_t offset = splits.back();
      for (const int64_t split : std::span(part.splits[level]).subspan(1)) splits.push_back(offset + split);
    }
  }
  return whole;
}

void run_unpack(KernelCall& k) {
  const Shape& shape = k[0].shape();
  const DType dtype = k.attrs.dtype("dtype");
  const int64_t ragged_rank = k.attrs.integer("ragged_rank");
  const size_t part_rank = std::max<int64_t>(ragged_rank - shape.rank(), 0);
  std::vector<RaggedTensor> parts;
  for (const std::string& packed : k[0].elements<std::string>())
    parts.push_back(unpack(packed, part_rank, dtype));
  if (shape.rank() == 0) return parts[0].emit(k);
  if (ragged_rank == 0) {
    for (RaggedTensor& part : parts) part.values = part.values.reshaped(Shape{1} + part.values.shape());
    return k.set_output(0, joined_values(parts, dtype));
  }
  RaggedTensor whole = stacked(parts, part_rank, dtype);
  for (int axis = shape.rank() - 1; axis > 0; --axis)
    whole.splits.insert(whole.splits.begin(), uniform_splits(shape.slice(0, axis).size(), shape[axis]));
  whole.emit(k);
}

}  // namespace

const OpDef op::ragged_pack{
    .name = "RaggedPack", .operands = {1, kMaxRank}, .infer = infer_pack, .reference = run_pack};
const OpDef op::ragged_unpack{
    .name = "RaggedUnpack", .operands = {1}, .infer = infer_unpack, .reference = run_unpack};

}  // namespace thaw::core
