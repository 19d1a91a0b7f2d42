#include "ops/variable.h"

#include "base/text.h"

namespace thaw::core {
namespace {

struct Variable : Object {
  void require_fit(const Tensor& tensor) const {
    if (tensor.dtype() != dtype || !compatible(tensor.shape(), shape)) {
      fail("the variable {} is {}{}, and cannot hold {}", quote(name), dtype, shape, tensor);
    }
  }

  bool is_declared = false;
  std::string name;
  DType dtype = DType::float32;
  Shape shape;
  Tensor value;
};

void infer_variable(Infer& in) {
  const Type held{in.attrs.dtype("dtype"), in.attrs.get<Shape>("shape")};
  in.result({.dtype = DType::resource, .shape = {}, .element = std::make_shared<Type>(held)});
}

void open_variable(KernelCall& k) {
  const std::string& name = k.attrs.text("name");
  const auto& shape = k.attrs.get<Shape>("shape");
  const Tensor& handle = k.state().resource<Variable>("variable " + name);
  auto& opened = handle.object<Variable>();
  if (!opened.is_declared) {
    opened.is_declared = true;
    opened.name = name;
    opened.dtype = k.attrs.dtype("dtype");
    opened.shape = shape;
  }
  if (opened.dtype != k.attrs.dtype("dtype") || opened.shape != shape) {
    fail("the variable {} is declared as {}{} and as {}{}", quote(name), opened.dtype, opened.shape,
         k.attrs.dtype("dtype"), shape);
  }
  k.set_output(0, handle);
}

// Checks the variable operand against the type that the op reads or writes.
void require_variable(const Infer& in, std::optional<DType> dtype = {}) {
  require(in.dtype(0) == DType::resource, "input 0 should be a variable, and is {}", in.dtype(0));
  if (const Type* held = in.element(0); held && dtype) {
    require(held->dtype == *dtype, "the variable holds {} elements, not {}", held->dtype, *dtype);
  }
}

void infer_read(Infer& in) {
  const DType dtype = in.attrs.dtype("dtype");
  require_variable(in, dtype);
  if (is_object(dtype)) return in.result(dtype, {});
  in.result(dtype, in.element(0) ? in.element(0)->shape : Shape::unranked());
}

void run_read(KernelCall& k) {
  const auto& read = k[0].object<Variable>();
  if (!read.value) fail("the variable {} is read before it has a value", quote(read.name));
  require(read.dtype == k.output_type().dtype, "the variable holds {} elements, not {}", read.dtype,
          k.output_type().dtype);
  k.set_output(0, read.value);
}

void run_write(KernelCall& k) {
  auto& written = k[0].object<Variable>();
  written.require_fit(k[1]);
  written.value = k[1].retained();
}

void infer_is_set(Infer& in) {
  require_variable(in);
  in.result(DType::boolean, {});
}

}  // namespace

const OpDef op::variable{
    .name = "Variable", .infer = infer_variable, .reference = open_variable, .effects = kReadsState};

const OpDef op::variable_read{.name = "VariableRead",
                              .operands = {1},
                              .infer = infer_read,
                              .reference = run_read,
                              .effects = kReadsState};

const OpDef op::variable_reference{.name = "VariableReference",
                                   .operands = {1},
                                   .infer = infer_read,
                                   .reference = run_read,
                                   .effects = kReadsState};

const OpDef op::variable_write{
    .name = "VariableWrite",
    .operands = {2},
    .infer = [](Infer& in) { require_variable(in, in.dtype(1)); },
    .reference = run_write,
    .effects = kWritesState,
};

const OpDef op::variable_is_set{
    .name = "VariableIsSet",
    .operands = {1},
    .infer = infer_is_set,
    .reference =
        [](KernelCall& k) { *k.output().data<bool>() = static_cast<bool>(k[0].object<Variable>().value); },
    .effects = kReadsState,
};

Val variable(Builder& builder, const std::string& name, DType dtype, const Shape& shape) {
  return builder.add(op::variable, {}, {{"name", name}, {"dtype", dtype}, {"shape", shape}});
}

Val read_variable(Val variable, DType dtype) {
  return build(op::variable_read, {variable}, {{"dtype", dtype}});
}

void write_variable(Val variable, Val tensor) {
  variable.builder().add_all(op::variable_write, {variable, tensor});
}

}  // namespace thaw::core
