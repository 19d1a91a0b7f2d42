// The compiled part of the Python package. Its types are in thaw/_thaw.pyi, and only thaw/_model.py uses it.

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <optional>

#include "api/engine.h"
#include "python/arrays.h"
#include "python/gil.h"

namespace thaw::core {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* name = "InternalError";
    if (error.fault() == Fault::bad_input) name = "InputError";
    if (error.fault() == Fault::unsupported) name = "UnsupportedError";
    const nb::object type = nb::module_::import_("thaw._errors").attr(name);
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  }
}

// Calls `work(should_stop)` without the GIL. What a signal's handler raises, as Ctrl-C's does, stops the work
// and is raised here.
template <typename Work>
void run_interruptibly(const Work& work) {
  std::optional<nb::python_error> raised;
  const auto should_stop = [&raised] {
    // Only the main thread runs handlers, so the others need not wait for the GIL.
    if (gettid() != getpid()) return false;
    const nb::gil_scoped_acquire gil;
    if (!raised && PyErr_CheckSignals() != 0) raised.emplace();
    return raised.has_value();
  };
  try {
    const ReleasedGil released;
    work(should_stop);
  } catch (const Error&) {
    if (!raised) throw;
  }
  if (raised) throw std::move(*raised);
}

Strings to_strings(const nb::list& list) {
  Strings strings;
  for (const nb::handle item : list) strings.push_back(from_python(item));
  return strings;
}

void load(Engine* engine, const nb::bytes& path, const nb::list& inputs, const nb::list& outputs,
          const nb::dict& shapes, const nb::dict& values, const nb::bytes& weights, const nb::str& signature,
          const nb::list& tags, const nb::str& precision, const nb::str& device, int threads) {
  EngineOptions options{{.inputs = to_strings(inputs),
                         .outputs = to_strings(outputs),
                         .weights = from_python(weights),
                         .signature = from_python(signature),
                         .tags = to_strings(tags)},
                        from_python(precision),
                        from_python(device),
                        threads};
  for (const auto [name, dims] : shapes) {
    Shape& shape = options.import.shapes[from_python(name)];
    for (const nb::handle dim : dims) shape.push_back(nb::cast<int64_t>(dim));
  }
  for (const auto [name, text] : values) options.import.set[from_python(name)] = from_python(text);
  const std::string model_path = from_python(path);
  run_interruptibly([&](const auto& should_stop) { new (engine) Engine(model_path, options, should_stop); });
}

nb::list describe_specs(const std::vector<ArraySpec>& specs) {
  nb::list described;
  for (const ArraySpec& spec : specs) {
    nb::list dims;
    for (const int64_t dim : spec.shape) dims.append(dim);
    described.append(nb::make_tuple(to_python(spec.name), to_python(to_string(spec.dtype)),
                                    spec.shape.has_rank() ? nb::object(dims) : nb::none()));
  }
  return described;
}

nb::list signature_names(const Engine& engine) {
  nb::list names;
  for (const std::string& name : engine.signature_names()) names.append(to_python(name));
  return names;
}

std::vector<Tensor> read_feeds(const Signature& signature, nb::handle given, FeedReader& reader) {
  std::vector<Tensor> feeds(signature.inputs.size());
  const auto feed = [&](size_t index, nb::handle value) {
    signature.add_feed(feeds, index, reader.read(value, signature.inputs[index]));
  };
  if (nb::isinstance<nb::dict>(given)) {
    for (const auto [name, value] : nb::borrow<nb::dict>(given)) {
      require(nb::isinstance<nb::str>(name), "the keys of the feeds must be the names of inputs, as strings");
      feed(signature.input_index(from_python(name)), value);
    }
  } else if (!given.is_none()) {
    feed(signature.only_input(), given);
  }
  return feeds;
}

nb::dict run(const Engine& engine, nb::handle given, nb::handle signature_name, SessionState* session) {
  const Signature& signature = engine.signature(signature_name.is_none() ? "" : from_python(signature_name));
  FeedReader reader;
  std::vector<Tensor> tensors = read_feeds(signature, given, reader);
  run_interruptibly([&](const auto& should_stop) {
    tensors = engine.run(signature, std::move(tensors), {.session = session, .should_stop = should_stop});
  });
  nb::dict results;
  for (size_t i = 0; i < tensors.size(); ++i) {
    results[to_python(signature.outputs[i].name)] = to_numpy(std::move(tensors[i]));
  }
  return results;
}

void define(nb::module_& module) {
  // A model that a daemon thread or a global still holds at exit is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = to_python(version());
  nb::class_<SessionState>(module, "SessionState")
      .def(nb::init<>())
      .def("reset", &SessionState::reset, nb::call_guard<ReleasedGil>());
  nb::class_<Engine>(module, "Engine")
      .def("__init__", load)
      .def("signatures", signature_names)
      .def("inputs", [](const Engine& engine) { return describe_specs(engine.signature().inputs); })
      .def("outputs", [](const Engine& engine) { return describe_specs(engine.signature().outputs); })
      .def("run", run, nb::arg().none(), nb::arg().none(), nb::arg().none());
}

}  // namespace
}  // namespace thaw::core

NB_MODULE(_thaw, module) { thaw::core::define(module); }
