#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/attrs.h"
#include "ir/state.h"
#include "ir/type.h"

namespace thaw::core {

class Infer;
class KernelCall;
class Node;

// What a node does besides computing its results from its operands. Nodes with effects keep their order, and
// are never folded, merged or hoisted.
using Effects = uint8_t;
constexpr Effects kReadsState = 1;
constexpr Effects kWritesState = 2;
constexpr Effects kRandom = 4;
constexpr Effects kMayFail = 8;  // as its purpose, like an assertion: any op may fail on bad operands
constexpr Effects kNeverDead = kWritesState | kMayFail;

// The operands whose elements an op only rearranges. Running such an op on a partly known shape tells which
// elements of its result are known.
enum class Moves : uint8_t { nothing, first_operand, all_operands };

struct Arity {
  static constexpr int kAny = 1 << 20;
  int least = 0;
  int most = least;
};

// The one definition of an IR op.
struct OpDef {
  std::string_view name;
  Arity operands;
  // Checks the operands and attributes, and gives the results' types. It sees partial types while the graph
  // is built and whole ones before every run, so the kernel checks only what depends on the elements.
  void (*infer)(Infer&) = nullptr;
  // The plain kernel: the constant folder, the fallback of every backend and the oracle of their kernels.
  void (*reference)(KernelCall&) = nullptr;
  Effects effects = 0;
  Moves moves = Moves::nothing;
  // The result is always the first operand's memory under another shape.
  bool is_view = false;
  // An op that owns regions has this in place of `infer` and `reference`, and the executor runs it.
  std::vector<Type> (*infer_regions)(Node&) = nullptr;
};

// What an op's `infer` reads and writes.
class Infer {
 public:
  Infer(const Attrs& attrs, std::span<const Type* const> operands) : attrs(attrs), operands_(operands) {}

  int count() const { return static_cast<int>(operands_.size()); }
  DType dtype(int i) const { return operands_[i]->dtype; }
  const Shape& shape(int i) const { return operands_[i]->shape; }
  // The operand's shape, which must have this rank; so the result has it too.
  Shape shape(int i, int rank) const;
  // What a list or resource operand holds; null if unknown, as it always is at run time.
  const Type* element(int i) const { return operands_[i]->element.get(); }
  // The dtype that the operands from `first` up to `last` must all have.
  DType common_dtype(int first, int last) const;

  // An operand's elements, if they are known. The executor infers again whenever an operand that was read
  // this way changes, so read only those that decide a shape.
  const Tensor* value(int i);
  std::optional<Ints> ints(int i);
  std::optional<int64_t> integer(int i);
  std::optional<Ints> partial_ints(int i);  // see Type::partial_ints
  // The shape that an integer vector spells, as far as it is known. Fails on a negative dimension.
  Shape shape_from(int i);

  // Each call adds the next result. A dimension that depends on the elements stays kUnknown.
  void result(DType dtype, const Shape& shape) { results.push_back({dtype, shape}); }
  void result(Type type) { results.push_back(std::move(type)); }

  const Attrs& attrs;
  std::vector<Type> results;
  std::vector<int> values_read;

 private:
  std::span<const Type* const> operands_;
};

// What a kernel reads and writes. It must produce every output, in one of the ways below.
class KernelCall {
 public:
  struct Bindings {
    std::span<Tensor* const> inputs;
    std::span<Tensor* const> outputs;  // empty, or already given memory by a plan
    std::span<const Type> output_types;
    uint64_t expiring_inputs = 0;  // bit i: nothing reads input i after this call
    const BufferPool* pool = nullptr;
    State* state = nullptr;
  };

  KernelCall(const OpDef& op, const Attrs& attrs, const Bindings& bindings)
      : attrs(attrs), op_(op), bound_(bindings) {}

  int count() const { return static_cast<int>(bound_.inputs.size()); }
  const Tensor& operator[](int i) const { return *bound_.inputs[i]; }
  int output_count() const { return static_cast<int>(bound_.outputs.size()); }
  const Type& output_type(int i = 0) const { return bound_.output_types[i]; }

  // Uninitialised memory of the inferred shape; the same tensor on every call.
  Tensor& output(int i = 0) {
    return *bound_.outputs[i] ? *bound_.outputs[i] : output(i, output_type(i).shape);
  }
  // The same, for a shape that depends on the elements.
  Tensor& output(int i, const Shape& shape);
  // Output `i`, holding the elements of an input, to be updated: that input's own memory when it may be.
  Tensor& output_from(int i, int input);
  // Makes `tensor` the output, without a copy where that is safe.
  void set_output(int i, Tensor tensor);

  // The input, moved out if this is its last reader, so that `is_unique` can allow an update in place.
  // Do not read it through operator[] afterwards.
  Tensor take(int input);
  State& state() const;

  const Attrs& attrs;

 private:
  const OpDef& op_;
  Bindings bound_;
};

// Runs `op.infer`, after checking the number of operands.
void run_infer(const OpDef& op, Infer& infer);

// Infers and runs the reference kernel. The results never borrow from the inputs.
std::vector<Tensor> evaluate(const OpDef& op, const Attrs& attrs, std::vector<Tensor> inputs);

namespace op {
extern const OpDef constant;  // () -> the attribute "value"
extern const OpDef yield;     // ends every graph; its operands are the graph's results
}  // namespace op

}  // namespace thaw::core
