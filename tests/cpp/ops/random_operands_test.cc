// Gives the ops that take shapes and indices random operands, most of them invalid. Each must fail with an
// error or compute a result, and what `infer` says with less knowledge must hold for that result.
#include <gtest/gtest.h>

#include <random>

#include "ops/blocks.h"
#include "ops/diagonal.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/positions.h"
#include "ops/scatter.h"
#include "ops/segment.h"
#include "ops/sequence.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core {
namespace {

constexpr int kRounds = 1500;

struct Subject {
  const OpDef* op;
  // A letter for each operand. x: any tensor; y: one of the last x's shape; s: a scalar; v: a vector and
  // p: pairs, as long as x's rank; b and m: the same, one shorter.
  std::string_view operands;
  Strings functions = {""};
};

class Dice {
 public:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  bool one_in(int64_t count) { return below(count) == 0; }

  int64_t number() {
    constexpr int64_t kExtremes[] = {INT64_MIN, INT64_MAX, -(int64_t{1} << 62), int64_t{1} << 62};
    if (one_in(40)) return kExtremes[below(4)];
    return one_in(5) ? -1 - below(3) : below(4);
  }

  Shape shape() {
    Shape dims;
    for (int64_t rank = below(5); rank > 0; --rank) dims.push_back(one_in(12) ? 0 : 1 + below(4));
    return dims;
  }

  std::vector<Tensor> operands(std::string_view kinds) {
    std::vector<Tensor> tensors;
    Shape x = shape();
    for (const char kind : kinds) {
      if (kind == 'x') x = shape();
      const int64_t length = std::max(x.rank() - (kind == 'b' || kind == 'm'), 0);
      Shape dims = kind == 'x' || kind == 'y' ? x : kind == 's' ? Shape{} : Shape{length};
      if (kind == 'p' || kind == 'm') dims.push_back(2);
      tensors.push_back(Tensor::allocate(DType::int64, one_in(20) ? shape() : dims));
      for (int64_t& element : tensors.back().elements<int64_t>()) element = number();
    }
    return tensors;
  }

  // Every attribute that any of the ops has.
  Attrs attrs(const Strings& functions) {
    Attrs all{{"dtype", DType::int64}, {"axes", Ints(below(2), number())}, {"shape", shape()}};
    all.set("function", functions[below(std::ssize(functions))]);
    all.set("mode", Strings{"constant", "reflect", "symmetric"}[below(3)]);
    all.set("skip", to_string(static_cast<Skip>(below(3))));
    for (const char* name : {"axis", "count", "block", "batch_dims", "batch_axis", "time_axis"})
      all.set(name, number());
    for (const char* name :
         {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
      all.set(name, one_in(2) ? 0 : number());
    }
    for (const char* name : {"sorted", "binary", "after_equals", "upper_right", "lower_right"})
      all.set(name, one_in(2));
    return all;
  }

  // A type that forgets some of what is true of `tensor`.
  Type blurred(const Tensor& tensor) {
    if (one_in(2)) return Type::of(tensor);
    if (one_in(2)) {
      Tensor elements = tensor.clone();
      for (int64_t& element : elements.elements<int64_t>()) element = one_in(3) ? kUnknownElement : element;
      return Type::of_partial(elements);
    }
    Shape dims = tensor.shape();
    for (int axis = 0; axis < dims.rank(); ++axis) dims.set(axis, one_in(3) ? kUnknown : dims[axis]);
    return {tensor.dtype(), one_in(4) ? Shape::unranked() : dims};
  }

 private:
  std::mt19937 random_{1};
};

std::string describe(const std::vector<Type>& types) {
  std::string text;
  for (const Type& type : types) text += to_string(type) + " ";
  return text;
}

void expect_sound_inference(const OpDef& op, const Attrs& attrs, const std::vector<Type>& types,
                            const std::vector<Tensor>& results) {
  std::vector<const Type*> operands;
  for (const Type& type : types) operands.push_back(&type);
  Infer infer(attrs, operands);
  ASSERT_NO_THROW(run_infer(op, infer)) << describe(types);
  ASSERT_EQ(infer.results.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(compatible(infer.results[i].shape, results[i].shape()))
        << describe(types) << "-> " << describe(infer.results) << "for " << to_string(results[i]);
  }
}

class RandomOperands : public testing::TestWithParam<Subject> {};

TEST_P(RandomOperands, GiveAnErrorOrTheInferredShape) {
  const auto& [op, kinds, functions] = GetParam();
  Dice dice;
  int valid = 0;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    const Attrs attrs = dice.attrs(functions);
    const std::vector<Tensor> operands = dice.operands(kinds);
    std::vector<Tensor> results;
    try {
      results = evaluate(*op, attrs, operands);
    } catch (const Error& error) {
      ASSERT_NE(error.fault(), Fault::internal) << error.what();
      continue;
    }
    ++valid;
    for (int view = 0; view < 4; ++view) {
      std::vector<Type> types;
      for (const Tensor& operand : operands) types.push_back(dice.blurred(operand));
      expect_sound_inference(*op, attrs, types, results);
    }
  }
  EXPECT_GT(valid, 0);
}

const Subject kSubjects[] = {
    {&op::broadcast_shapes, "vb"},
    {&op::reshape, "xb"},
    {&op::expand_dims, "xs"},
    {&op::squeeze, "x"},
    {&op::ensure_shape, "x"},
    {&op::transpose, "xv"},
    {&op::broadcast_to, "xv"},
    {&op::tile, "xv"},
    {&op::reverse, "xb"},
    {&op::roll, "xbb"},
    {&op::reverse_sequences, "xv"},
    {&op::concat, "xyy"},
    {&op::stack, "xy"},
    {&op::split, "x"},
    {&op::split, "xb"},
    {&op::slice, "xvv"},
    {&op::strided_slice, "xbbb"},
    {&op::update_slice, "xvvvx"},
    {&op::pad, "xps"},
    {&op::space_to_batch, "xbm"},
    {&op::batch_to_space, "xbm"},
    {&op::space_to_depth, "x"},
    {&op::depth_to_space, "x"},
    {&op::gather, "xx"},
    {&op::gather_nd, "xx"},
    {&op::scatter, "xxx", {"replace", "add", "div"}},
    {&op::one_hot, "xsss"},
    {&op::partition, "xx"},
    {&op::stitch, "xy"},
    {&op::segment_reduce, "xv", {"mean", "max"}},
    {&op::segment_reduce, "xvs", {"sum"}},
    {&op::bincount, "xsy"},
    {&op::histogram, "xvs"},
    {&op::top_k, "xs"},
    {&op::search_sorted, "xy"},
    {&op::nonzero, "x"},
    {&op::unique, "x"},
    {&op::invert_permutation, "v"},
    {&op::unravel_index, "sv"},
    {&op::pack_band, "xbs"},
    {&op::unpack_band, "xbsss"},
    {&op::set_band, "xxs"},
    {&op::keep_band, "xss"},
};

INSTANTIATE_TEST_SUITE_P(Ops, RandomOperands, testing::ValuesIn(kSubjects), [](const auto& info) {
  return fmt::format("{}_{}", info.param.op->name, info.param.operands);
});

}  // namespace
}  // namespace thaw::core
