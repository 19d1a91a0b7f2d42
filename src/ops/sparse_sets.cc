#include <map>
#include <numeric>
#include <variant>

#include "base/text.h"
#include "ops/rows.h"
#include "ops/sparse.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

using Member = std::variant<int64_t, std::string>;

// Which of the two operands a value is in.
constexpr int kInA = 1;
constexpr int kInB = 2;

// The values of the sets that have any, by the sets' coordinates.
using Sets = std::map<Ints, std::map<Member, int>>;

void require_members(DType dtype) {
  if ((!is_integer(dtype) || dtype == DType::uint64) && dtype != DType::string)
    refuse("sets of {} are not supported", dtype);
}

std::vector<Member> members_of(const Tensor& values) {
  if (values.dtype() == DType::string)
    return {values.elements<std::string>().begin(), values.elements<std::string>().end()};
  const Ints numbers = values.to_ints();
  return {numbers.begin(), numbers.end()};
}

// These two add an operand's values, and give its shape without the last axis.
Ints add_sparse(const KernelCall& k, int first, int side, Sets& sets) {
  const SparseTensor x(k, first);
  require(x.rank() >= 2, "sets need at least 2 dimensions, and have {}", x.rank());
  x.validate(k.attrs.flag("ordered"));
  const std::vector<Member> members = members_of(k[first + 1]);
  for (int64_t i = 0; i < x.count(); ++i)
    sets[{x.index(i).begin(), x.index(i).end() - 1}][members[i]] |= side;
  return {x.shape().begin(), x.shape().end() - 1};
}

Ints add_dense(const Tensor& x, int side, Sets& sets) {
  require(x.rank() >= 2, "sets need at least 2 dimensions, and have {}", x.rank());
  Coordinates at(x.shape());
  Ints set(x.rank() - 1);
  for (const Member& member : members_of(x)) {
    for (int axis = 0; axis < std::ssize(set); ++axis) set[axis] = at[axis];
    sets[set][member] |= side;
    at.advance();
  }
  return {x.shape().begin(), x.shape().end() - 1};
}

// The sides that a value of the result is in; 0 for any.
int wanted_sides(const std::string& function) {
  if (function == "a-b") return kInA;
  if (function == "b-a") return kInB;
  if (function == "intersection") return kInA | kInB;
  if (function == "union") return 0;
  fail("{} is not an operation on sets", quote(function));
}

void infer_operation(Infer& in) {
  const bool a_is_sparse = in.attrs.flag("a_is_sparse");
  const bool b_is_sparse = in.attrs.flag("b_is_sparse");
  const int b = a_is_sparse ? 3 : 1;
  require(in.count() == b + (b_is_sparse ? 3 : 1), "an operation on sets cannot take {} inputs", in.count());
  const DType dtype = in.dtype(a_is_sparse ? 1 : 0);
  require_members(dtype);
  require_dtype(in, b_is_sparse ? b + 1 : b, dtype);
  const int64_t a_rank = a_is_sparse ? infer_sparse(in, 0).rank : in.shape(0).rank();
  const int64_t b_rank = b_is_sparse ? infer_sparse(in, b).rank : in.shape(b).rank();
  require(compatible(a_rank, b_rank), "the sets have {} and {} dimensions", a_rank, b_rank);
  sparse_results(in, dtype, std::max(a_rank, b_rank));
}

void run_operation(KernelCall& k) {
  const bool a_is_sparse = k.attrs.flag("a_is_sparse");
  const int b = a_is_sparse ? 3 : 1;
  Sets sets;
  Ints shape = a_is_sparse ? add_sparse(k, 0, kInA, sets) : add_dense(k[0], kInA, sets);
  const Ints b_shape =
      k.attrs.flag("b_is_sparse") ? add_sparse(k, b, kInB, sets) : add_dense(k[b], kInB, sets);
  require(shape == b_shape, "there are [{}] sets on one side, and [{}] on the other", join(shape),
          join(b_shape));

  const int wanted = wanted_sides(k.attrs.text("function"));
  Ints indices;
  Ints numbers;
  Strings texts;
  int64_t largest = 0;
  for (const auto& [set, members] : sets) {
    int64_t size = 0;
    for (const auto& [member, sides] : members) {
      if (wanted != 0 && sides != wanted) continue;
      indices.insert(indices.end(), set.begin(), set.end());
      indices.push_back(size++);
      member.index() == 0 ? numbers.push_back(std::get<0>(member)) : texts.push_back(std::get<1>(member));
    }
    largest = std::max(largest, size);
  }
  shape.push_back(largest);
  const DType dtype = k.output_type(1).dtype;
  const Tensor values =
      dtype == DType::string ? string_vector(std::move(texts)) : Tensor::of_ints(numbers, dtype);
  k.set_output(0, Tensor::of_ints(indices).reshaped({values.size(), std::ssize(shape)}));
  k.set_output(1, values);
  k.set_output(2, Tensor::of_ints(shape));
}

void infer_size(Infer& in) {
  infer_sparse(in, 0);
  require_members(in.dtype(1));
  in.result(DType::int32, in.shape_from(2).slice(0, -1));
}

void run_size(KernelCall& k) {
  Sets sets;
  add_sparse(k, 0, kInA, sets);
  Tensor& sizes = k.output();
  fill_with_zeros(sizes);
  const PerAxis strides = row_major_strides(sizes.shape());
  for (const auto& [set, members] : sets) {
    const int64_t place = std::inner_product(set.begin(), set.end(), strides.begin(), int64_t{0});
    sizes.data<int32_t>()[place] = static_cast<int32_t>(members.size());
  }
}

}  // namespace

const OpDef op::set_operation{
    .name = "SetOperation", .operands = {2, 6}, .infer = infer_operation, .reference = run_operation};
const OpDef op::set_size{.name = "SetSize", .operands = {3}, .infer = infer_size, .reference = run_size};

}  // namespace thaw::core
