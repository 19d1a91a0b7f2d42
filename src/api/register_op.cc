// A user's op, in the public types, as the IR's custom op.

#include "api/public_types.h"
#include "base/function_ref.h"
#include "base/text.h"
#include "ops/custom.h"

namespace thaw {

struct Attributes::Source {
  const core::Attrs& attrs;
};

struct OpCall::Source {
  core::KernelCall& kernel;
  std::vector<bool> was_asked_for;  // of each output
};

namespace {

// How the IR stores an attribute that users read as T.
template <typename T>
T read(const core::Attrs& attrs, std::string_view name, const T* /*kind*/) {
  return attrs.get<T>(name);
}
DType read(const core::Attrs& attrs, std::string_view name, const DType* /*kind*/) {
  return to_public(attrs.dtype(name));
}
Tensor read(const core::Attrs& attrs, std::string_view name, const Tensor* /*kind*/) {
  return to_public(attrs.get<core::Tensor>(name));
}
std::optional<Shape> read(const core::Attrs& attrs, std::string_view name,
                          const std::optional<Shape>* /*kind*/) {
  return to_public(attrs.get<core::Shape>(name));
}
template <typename Stored, typename T>
std::vector<T> read_list(const core::Attrs& attrs, std::string_view name) {
  std::vector<T> list;
  for (const Stored& item : attrs.get<std::vector<Stored>>(name)) list.push_back(to_public(item));
  return list;
}
std::vector<DType> read(const core::Attrs& attrs, std::string_view name, const std::vector<DType>* /*kind*/) {
  return read_list<core::DType, DType>(attrs, name);
}
std::vector<std::optional<Shape>> read(const core::Attrs& attrs, std::string_view name,
                                       const std::vector<std::optional<Shape>>* /*kind*/) {
  return read_list<core::Shape, std::optional<Shape>>(attrs, name);
}

// What the user's code throws becomes an error of its node.
void call_user(core::FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    throw to_core(error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    core::fail("{}", error.what());
  } catch (...) {
    core::fail("it threw something that is no std::exception");
  }
}

void infer(const Op& op, core::Infer& in) {
  std::vector<TensorType> inputs;
  inputs.reserve(in.count());
  for (int i = 0; i < in.count(); ++i) inputs.push_back({to_public(in.dtype(i)), to_public(in.shape(i))});
  const Attributes::Source attributes{in.attrs};
  std::vector<TensorType> outputs;
  call_user([&] { outputs = op.infer(inputs, detail::Access::make<Attributes>(&attributes)); });
  core::require(!outputs.empty(), "its `infer` gave no outputs");
  // Without the names, a function's body would take every output for the first.
  core::require(outputs.size() == 1 || !op.outputs.empty(), "it has {} outputs, so name them in Op::outputs",
                outputs.size());
  for (const auto& [dtype, shape] : outputs)
    in.result(to_core(dtype), shape ? core::Shape(*shape) : core::Shape::unranked());
}

void run(const Op& op, core::KernelCall& kernel) {
  std::vector<Tensor> inputs;
  inputs.reserve(kernel.count());
  for (int i = 0; i < kernel.count(); ++i) inputs.push_back(to_public(kernel[i]));
  const Attributes::Source attributes{kernel.attrs};
  OpCall::Source source{kernel, std::vector<bool>(kernel.output_count())};
  auto call =
      detail::Access::make<OpCall>(&source, std::move(inputs), detail::Access::make<Attributes>(&attributes));
  call_user([&] { op.run(call); });
  const auto missing = std::ranges::find(source.was_asked_for, false);
  core::require(missing == source.was_asked_for.end(), "its `run` did not write the output {}",
                missing - source.was_asked_for.begin());
}

}  // namespace

bool Attributes::has(std::string_view name) const { return source_->attrs.has(name); }

template <typename T>
T Attributes::get(std::string_view name) const {
  return translating([&] { return read(source_->attrs, name, static_cast<const T*>(nullptr)); });
}

template bool Attributes::get(std::string_view) const;
template int64_t Attributes::get(std::string_view) const;
template double Attributes::get(std::string_view) const;
template std::string Attributes::get(std::string_view) const;
template DType Attributes::get(std::string_view) const;
template std::optional<Shape> Attributes::get(std::string_view) const;
template Tensor Attributes::get(std::string_view) const;
template std::vector<int64_t> Attributes::get(std::string_view) const;
template std::vector<double> Attributes::get(std::string_view) const;
template std::vector<std::string> Attributes::get(std::string_view) const;
template std::vector<DType> Attributes::get(std::string_view) const;
template std::vector<std::optional<Shape>> Attributes::get(std::string_view) const;

Buffer OpCall::output(size_t index, const std::optional<Shape>& shape) {
  return translating([&] {
    core::KernelCall& kernel = source_->kernel;
    core::require(index < source_->was_asked_for.size(), "its `infer` gave no output {}", index);
    const int i = static_cast<int>(index);
    const core::Shape& inferred = kernel.output_type(i).shape;
    const core::Shape wanted = shape ? core::Shape(*shape) : inferred;
    core::require(
        wanted.is_static() && core::compatible(wanted, inferred),
        "the output {} cannot have the shape {}, as its `infer` gave {}; give `output` a whole shape "
        "that fits",
        index, wanted, inferred);
    core::Tensor& tensor = kernel.output(i, wanted);
    source_->was_asked_for[index] = true;
    return Buffer::view(to_public(tensor.dtype()), tensor.bytes(), {wanted.begin(), wanted.end()});
  });
}

void register_op(const std::string& name, Op op) {
  translating([&] {
    core::require(!name.empty() && op.infer && op.run, "an op needs a name, `infer` and `run`");
    const auto shared = std::make_shared<const Op>(std::move(op));
    core::register_custom_op(
        name, {core::join(shared->outputs, " "), [shared](core::Infer& in) { infer(*shared, in); },
               [shared](core::KernelCall& kernel) { run(*shared, kernel); }});
  });
}

}  // namespace thaw
