#include "ops/list.h"

#include <numeric>
#include <utility>

#include "base/budget.h"
#include "ops/list_elements.h"

namespace thaw::core {
namespace {

constexpr int64_t kMaxLength = 1 << 24;

struct List : Object {
  int64_t length() const { return std::ssize(slots); }

  void resize(int64_t length) {
    require(length >= 0, "a list cannot have {} elements", length);
    require(length <= greatest_length, "a list would have {} elements, and its limit is {}", length,
            greatest_length);
    if (std::cmp_greater(length, slots.capacity())) charge = MemoryBudget::charge(length * sizeof(Tensor));
    slots.resize(length);
  }

  void require_index(int64_t index) const {
    require(index >= 0 && index < length(), "index {} is out of range for a list of {} elements", index,
            length());
  }

  void require_dtype(DType other) const {
    require(other == dtype, "the list holds {} elements, not {}", dtype, other);
  }

  void store(int64_t index, const Tensor& tensor, bool may_grow) {
    require_dtype(tensor.dtype());
    require(compatible(tensor.shape(), shape), "a list of {} elements cannot hold {}", shape, tensor);
    if ((grows || may_grow) && index >= length()) resize(std::min(index, kMaxLength) + 1);
    require_index(index);
    slots[index] = tensor.retained();
  }

  // The shape of an unwritten element: `known`, completed by the written ones.
  Shape complete(Shape known) const {
    known = merge(known, shape);
    for (auto slot = slots.begin(); slot != slots.end() && !known.is_static(); ++slot) {
      if (*slot) known = merge(known, slot->shape());
    }
    require(known.is_static(), "nothing was written to the list, and its element shape {} is not fully known",
            known);
    return known;
  }

  Tensor read(int64_t index, const Shape& known) const {
    require_index(index);
    if (!slots[index]) return Tensor::zeros(dtype, complete(known));
    require(compatible(slots[index].shape(), known), "element {} of the list is {}, and should be {}", index,
            slots[index], known);
    return slots[index];
  }

  DType dtype = DType::float32;
  Shape shape;  // as declared
  bool grows = false;
  int64_t greatest_length = kMaxLength;
  std::vector<Tensor> slots;
  std::shared_ptr<void> charge;  // for the slots: the longest list has 2.4 GB of them
};

Shape shape_in(const Tensor& operand) {
  return operand.rank() == 0 ? Shape::unranked() : Shape(operand.to_ints());
}

Shape shape_in(Infer& in, int i) {
  std::optional<Ints> dims = in.partial_ints(i);
  if (!dims || in.shape(i).rank() == 0) return Shape::unranked();
  std::ranges::replace(*dims, kUnknownElement, kUnknown);
  return Shape(*dims);
}

Shape with_first(int64_t dim, const Shape& rest) { return Shape{dim} + rest; }

void require_list(const Infer& in, int i = 0) {
  require(in.dtype(i) == DType::list, "input {} should be a list, and is {}", i, in.dtype(i));
}

Type list_of(const Type* element) {
  return {.dtype = DType::list, .shape = {}, .element = element ? std::make_shared<Type>(*element) : nullptr};
}

// The list operand after a tensor of this type has been stored in it.
void infer_stored(Infer& in, DType dtype, const Shape& shape) {
  require_list(in);
  const Type* held = in.element(0);
  if (!held) return in.result(list_of(nullptr));
  require(held->dtype == dtype, "the list holds {} elements, not {}", held->dtype, dtype);
  const Type element{dtype, held->is_vacant ? merge(held->shape, shape) : widen(held->shape, shape)};
  in.result(list_of(&element));
}

// One element of the list operand, for an op whose second operand is an element shape.
Type infer_element(Infer& in) {
  require_list(in);
  const DType dtype = in.attrs.dtype("dtype");
  if (is_object(dtype)) return {dtype, {}};
  const Shape stated = shape_in(in, 1);
  return {dtype, in.element(0) ? merge(stated, in.element(0)->shape) : stated};
}

// Makes the list operand the first output, and gives it to be changed.
List& updated_list(KernelCall& k) {
  Tensor list = k.take(0);
  if (!list.is_unique()) list = Tensor::of_object(DType::list, std::make_shared<List>(list.object<List>()));
  List& held = list.object<List>();
  k.set_output(0, std::move(list));
  return held;
}

const List& list_to_read(const KernelCall& k) {
  const List& list = k[0].object<List>();
  list.require_dtype(k.attrs.dtype("dtype"));
  return list;
}

void infer_new(Infer& in) {
  const Shape shape = shape_in(in, 1);
  // With a shape that is whole at run time, unwritten elements can be read, so they count as held.
  const bool is_vacant = in.value(1) && !shape.is_static();
  const Type element{.dtype = in.attrs.dtype("dtype"), .shape = shape, .is_vacant = is_vacant};
  in.result(list_of(&element));
}

void run_new(KernelCall& k) {
  const auto list = std::make_shared<List>();
  list->dtype = k.attrs.dtype("dtype");
  list->shape = shape_in(k[1]);
  list->grows = k.attrs.flag("grows");
  if (const int64_t limit = k[2].to_int(); limit >= 0) list->greatest_length = std::min(limit, kMaxLength);
  if (const int64_t length = k[0].to_int(); length != -1) list->resize(length);
  k.set_output(0, Tensor::of_object(DType::list, list));
}

void run_shape(KernelCall& k) {
  const Shape& shape = k[0].object<List>().shape;
  const DType dtype = k.attrs.dtype("dtype");
  k.set_output(0, shape.has_rank() ? Tensor::of_ints(shape.dims(), dtype) : Tensor::of_number(-1, dtype));
}

void infer_join(Infer& in) {
  require_list(in, 0);
  require_list(in, 1);
  in.result(widen(list_of(in.element(0)), list_of(in.element(1))));
}

void run_join(KernelCall& k) {
  const Tensor second = k[1];
  const List& tail = second.object<List>();
  List& list = updated_list(k);
  list.require_dtype(tail.dtype);
  require(list.shape == tail.shape, "lists of {} and of {} elements cannot be joined", list.shape,
          tail.shape);
  list.resize(list.length() + tail.length());
  std::ranges::copy(tail.slots, list.slots.end() - tail.length());
}

void run_set(KernelCall& k) {
  const Tensor tensor = k[2];  // first, as it may be the list itself
  updated_list(k).store(k[1].to_int(), tensor, k.attrs.flag("grows"));
}

void infer_scatter(Infer& in) {
  const Shape& rows = in.shape(1);
  require(rows.rank() != 0, "a scalar has no rows to put in a list");
  if (in.count() > 2) {
    require(compatible(in.shape(2, 1)[0], rows[0]), "there are {} indices for {} rows", in.shape(2)[0],
            rows[0]);
  }
  infer_stored(in, in.dtype(1), rows.slice(1));
}

void run_scatter(KernelCall& k) {
  const Tensor rows = k[1].retained();
  const Ints indices = k.count() > 2 ? k[2].to_ints() : Ints{};
  const bool grows = k.attrs.flag("grows");
  List& list = updated_list(k);
  for (int64_t i = 0; i < rows.dim(0); ++i) list.store(indices.empty() ? i : indices[i], rows.row(i), grows);
}

void infer_split(Infer& in) {
  require(in.shape(1).rank() != 0, "a scalar has no rows to put in a list");
  in.shape(2, 1);
  infer_stored(in, in.dtype(1), with_first(kUnknown, in.shape(1).slice(1)));
}

void run_split(KernelCall& k) {
  const Tensor rows = k[1].retained();
  const Shape row = rows.shape().slice(1);
  const Ints lengths = k[2].to_ints();
  List& list = updated_list(k);
  int64_t first = 0;
  int64_t index = 0;
  for (const int64_t length : lengths) {
    require(length >= 0 && length <= rows.dim(0) - first, "the lengths do not add up to {} rows",
            rows.dim(0));
    list.store(index++, rows.subrange(first * row.size(), with_first(length, row)), k.attrs.flag("grows"));
    first += length;
  }
  require(first == rows.dim(0), "the lengths do not add up to {} rows", rows.dim(0));
}

void run_pop(KernelCall& k) {
  const int64_t last = list_to_read(k).length() - 1;
  require(last >= 0, "the list is empty");
  k.set_output(1, list_to_read(k).read(last, shape_in(k[1])));
  updated_list(k).resize(last);
}

void infer_gather(Infer& in) {
  const Type element = infer_element(in);
  if (is_object(element.dtype)) refuse("a tensor of {} elements is not supported", element.dtype);
  const int64_t length = in.count() > 2 ? in.shape(2, 1)[0] : in.attrs.integer("length");
  in.result(element.dtype, with_first(length, element.shape));
}

void run_gather(KernelCall& k) {
  const GatheredElements gathered = gather_elements(k[0], k[1], k.count() > 2 ? k[2] : Tensor(), k.attrs);
  Tensor& stacked = k.output(0, gathered.stacked_shape);
  int64_t offset = 0;
  for (const Tensor& element : gathered.elements) {
    copy_elements(element, 0, stacked, offset, element.size());
    offset += element.size();
  }
}

void infer_concat(Infer& in) {
  require_list(in);
  Shape row = shape_in(in, 1).slice(1);
  if (in.element(0)) row = merge(row, in.element(0)->shape.slice(1));
  in.result(in.attrs.dtype("dtype"), with_first(kUnknown, row));
  in.result(DType::int64, {kUnknown});
}

// The first dimension of each element. An unwritten one has its entry in `given`, or else the `usual` one, or
// else that which all the written ones have.
Ints concat_lengths(const List& list, const Ints& given, int64_t usual) {
  std::optional<Shape> common;
  for (const Tensor& slot : list.slots) {
    if (slot) common = widen(common.value_or(slot.shape()), slot.shape());
  }
  if (usual == kUnknown && common) usual = (*common)[0];
  Ints lengths = given;
  lengths.resize(list.length(), usual);
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (list.slots[i]) lengths[i] = list.slots[i].dim(0);
    require(lengths[i] >= 0, "element {} of the list was not written, and its length is not known", i);
  }
  return lengths;
}

void run_concat(KernelCall& k) {
  const List& list = list_to_read(k);
  const Shape declared = merge(shape_in(k[1]), list.shape);
  const Ints lengths = concat_lengths(list, k[2].to_ints(), declared[0]);
  Shape row = declared.slice(1);
  for (const Tensor& slot : list.slots) {
    if (slot) row = merge(row, slot.shape().slice(1));
  }
  require(row.is_static(), "nothing was written to the list, and the shape {} of its rows is not fully known",
          row);
  int64_t total = 0;
  for (const int64_t length : lengths) {
    require(!__builtin_add_overflow(total, length, &total), "the joined list has too many elements");
  }
  Tensor& joined = k.output(0, with_first(total, row));
  int64_t offset = 0;
  for (int64_t i = 0; i < list.length(); ++i) {
    const Tensor element = list.read(i, with_first(lengths[i], row));
    copy_elements(element, 0, joined, offset, element.size());
    offset += element.size();
  }
  k.set_output(1, Tensor::of_ints(lengths));
}

}  // namespace

std::span<const Tensor> list_elements(const Tensor& list) { return list.object<List>().slots; }

Tensor with_elements(const Tensor& list, std::vector<Tensor> elements) {
  const auto copy = std::make_shared<List>(list.object<List>());
  copy->slots = std::move(elements);
  return Tensor::of_object(DType::list, copy);
}

GatheredElements gather_elements(const Tensor& held, const Tensor& element_shape, const Tensor& positions,
                                 const Attrs& attrs) {
  const List& list = held.object<List>();
  list.require_dtype(attrs.dtype("dtype"));
  Ints indices = positions ? positions.to_ints() : Ints(list.length());
  if (!positions) std::iota(indices.begin(), indices.end(), 0);
  const int64_t count = std::ssize(indices);
  const int64_t stated = positions ? count : attrs.integer("length");
  require(compatible(count, stated), "the list has {} elements, and should have {}", count, stated);
  Shape shape = shape_in(element_shape);
  for (const int64_t index : indices) {
    list.require_index(index);
    if (list.slots[index]) shape = merge(shape, list.slots[index].shape());
  }
  shape = list.complete(shape);
  GatheredElements gathered{with_first(count, shape)};
  Tensor zeros;
  for (const int64_t index : indices) {
    if (!list.slots[index] && !zeros) zeros = list.read(index, shape);
    gathered.elements.push_back(list.slots[index] ? list.slots[index] : zeros);
  }
  return gathered;
}

const OpDef op::list_new{.name = "ListNew", .operands = {3}, .infer = infer_new, .reference = run_new};

const OpDef op::list_length{
    .name = "ListLength",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_list(in);
          in.result(DType::int32, {});
        },
    .reference =
        [](KernelCall& k) {
          *k.output().data<int32_t>() = static_cast<int32_t>(k[0].object<List>().length());
        },
};

const OpDef op::list_shape{
    .name = "ListShape",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_list(in);
          in.result(in.attrs.dtype("dtype"), Shape::unranked());
        },
    .reference = run_shape,
};

const OpDef op::list_resize{
    .name = "ListResize",
    .operands = {2},
    .infer =
        [](Infer& in) {
          require_list(in);
          in.result(list_of(in.element(0)));
        },
    .reference = [](KernelCall& k) { updated_list(k).resize(k[1].to_int()); },
};

const OpDef op::list_join{.name = "ListJoin", .operands = {2}, .infer = infer_join, .reference = run_join};

const OpDef op::list_set{
    .name = "ListSet",
    .operands = {3},
    .infer = [](Infer& in) { infer_stored(in, in.dtype(2), in.shape(2)); },
    .reference = run_set,
};

const OpDef op::list_scatter{
    .name = "ListScatter", .operands = {2, 3}, .infer = infer_scatter, .reference = run_scatter};

const OpDef op::list_split{
    .name = "ListSplit", .operands = {3}, .infer = infer_split, .reference = run_split};

const OpDef op::list_get{
    .name = "ListGet",
    .operands = {3},
    .infer = [](Infer& in) { in.result(infer_element(in)); },
    .reference = [](KernelCall& k) { k.set_output(0, list_to_read(k).read(k[2].to_int(), shape_in(k[1]))); },
};

const OpDef op::list_pop{
    .name = "ListPop",
    .operands = {2},
    .infer =
        [](Infer& in) {
          in.result(list_of(in.element(0)));
          in.result(infer_element(in));
        },
    .reference = run_pop,
};

const OpDef op::list_gather{
    .name = "ListGather", .operands = {2, 3}, .infer = infer_gather, .reference = run_gather};

const OpDef op::list_concat{
    .name = "ListConcat", .operands = {3}, .infer = infer_concat, .reference = run_concat};

Val element_shape(Builder& builder, const Shape& shape) {
  if (!shape.has_rank()) return builder.number(-1, DType::int64);
  return builder.constant(Tensor::of_ints(shape.dims()));
}

Val list_new(DType dtype, Val length, Val element_shape, bool grows, Val greatest_length) {
  if (!greatest_length) greatest_length = length.builder().number(-1, DType::int32);
  return build(op::list_new, {length, element_shape, greatest_length}, {{"dtype", dtype}, {"grows", grows}});
}

Val list_length(Val list) { return build(op::list_length, {list}); }

Val list_set(Val list, Val index, Val tensor, bool grows) {
  return build(op::list_set, {list, index, tensor}, {{"grows", grows}});
}

Val list_push(Val list, Val tensor) { return list_set(list, list_length(list), tensor, true); }

Val list_scatter(Val list, Val tensor, Val indices, bool grows) {
  return build(op::list_scatter, indices ? Vals{list, tensor, indices} : Vals{list, tensor},
               {{"grows", grows}});
}

Val list_get(Val list, Val index, DType dtype, Val element_shape) {
  return build(op::list_get, {list, element_shape, index}, {{"dtype", dtype}});
}

Val list_gather(Val list, Val indices, DType dtype, Val element_shape) {
  return build(op::list_gather, {list, element_shape, indices}, {{"dtype", dtype}});
}

Val list_stack(Val list, DType dtype, Val element_shape, int64_t length) {
  return build(op::list_gather, {list, element_shape}, {{"dtype", dtype}, {"length", length}});
}

}  // namespace thaw::core
