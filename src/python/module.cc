// The compiled part of the Python package. Its types are in thaw/_thaw.pyi.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include "api/background.h"
#include "api/pictures.h"
#include "base/text.h"
#include "device/memory.h"
#include "python/arrays.h"
#include "python/device_arrays.h"
#include "python/gil.h"
#include "python/graphs.h"
#include "python/stopping.h"

namespace thaw::core {
namespace {

std::vector<float> to_floats(nb::handle list) {
  std::vector<float> numbers;
  for (const nb::handle item : list) numbers.push_back(nb::cast<float>(item));
  return numbers;
}

PictureOptions picture_options(const nb::dict& given) {
  return {{from_python(given["preprocess"]), from_python(given["channels"]), to_floats(given["mean"]),
           to_floats(given["std"])},
          from_python(given["resize"]),
          from_python(given["orientation"])};
}

std::optional<size_t> given_size(const nb::dict& given, const char* name) {
  if (given[name].is_none()) return std::nullopt;
  return with_context([&] { return name; }, [&] { return parse_size(from_python(given[name])); });
}

// The caller of the Python method is named as the place.
void warn(std::string_view message) {
  const std::string text = printable(message);
  if (without_unwinding([&] { return PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 2); }) != 0)
    throw nb::python_error();
}

void load(PictureEngine* engine, const nb::bytes& path, const std::optional<nb::bytes>& contents,
          const nb::bytes& hidden_path, const nb::list& inputs, const nb::list& outputs,
          const nb::dict& shapes, const nb::dict& values, const nb::bytes& weights, const nb::str& signature,
          const nb::list& tags, const nb::str& precision, const nb::str& device, int threads,
          const nb::dict& pictures) {
  EngineOptions options{{.inputs = to_strings(inputs),
                         .outputs = to_strings(outputs),
                         .weights = from_python(weights),
                         .signature = from_python(signature),
                         .tags = to_strings(tags)},
                        from_python(precision),
                        from_python(device),
                        threads,
                        {from_python(pictures["detections"]), from_python(pictures["anchors"])}};
  options.calibration.path = from_python(pictures["calibrate"]);
  if (!pictures["max_error"].is_none())
    options.calibration.max_error = nb::cast<double>(pictures["max_error"]);
  options.max_memory = given_size(pictures, "max_memory");
  options.workspace = given_size(pictures, "workspace");
  if (!pictures["timeout"].is_none()) options.load_seconds = nb::cast<double>(pictures["timeout"]);
  options.hidden_path = from_python(hidden_path);
  if (contents) options.contents.emplace(contents->c_str(), contents->size());
  for (const auto [name, dims] : shapes) {
    Shape& shape = options.import.shapes[from_python(name)];
    for (const nb::handle dim : dims) shape.push_back(nb::cast<int64_t>(dim));
  }
  for (const auto [name, text] : values) options.import.set[from_python(name)] = from_python(text);
  const std::string model_path = from_python(path);
  const PictureOptions preparation = picture_options(pictures);
  const std::string labels = from_python(pictures["labels"]);
  run_interruptibly([&](const auto& should_stop) {
    new (engine) PictureEngine(model_path, options, preparation, labels, should_stop);
  });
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

nb::list signature_names(const PictureEngine& engine) {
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

std::vector<Tensor> read_destinations(const Signature& signature, nb::handle given, FeedReader& reader) {
  if (given.is_none()) return {};
  std::vector<Tensor> destinations(signature.outputs.size());
  for (const auto [name, value] : nb::cast<nb::dict>(given)) {
    require(nb::isinstance<nb::str>(name), "the keys of `out` must be the names of outputs, as strings");
    const size_t index = signature.output_index(from_python(name));
    destinations[index] = reader.lend(value, signature.outputs[index]);
  }
  return destinations;
}

nb::dict run(const PictureEngine& engine, nb::handle given, nb::handle signature_name, SessionState* session,
             nb::handle out, const Stop* stop, bool on_device) {
  require(!on_device || engine.device(), "on_device needs a model that was loaded with device=\"cuda\"");
  const Signature& signature = engine.signature(signature_name.is_none() ? "" : from_python(signature_name));
  FeedReader reader(engine);
  std::vector<Tensor> tensors = read_feeds(signature, given, reader);
  const std::vector<Tensor> destinations = read_destinations(signature, out, reader);
  engine.check_recipe(signature, tensors, [](std::string_view message) { warn(message); });
  const auto work = [&](const std::function<bool()>& should_stop) {
    reader.wait();
    tensors = engine.run(signature, std::move(tensors),
                         {.session = session,
                          .should_stop = should_stop,
                          .destinations = destinations,
                          .result_place = on_device ? ResultPlace::device : ResultPlace::host});
  };
  run_interruptibly(work, stop);
  nb::dict results;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const nb::str name = to_python(signature.outputs[i].name);
    if (!destinations.empty() && destinations[i]) {
      results[name] = out[name];
    } else if (device::is_on_device(tensors[i])) {
      results[name] = to_device_array(tensors[i], engine);
    } else {
      results[name] = to_numpy(std::move(tensors[i]));
    }
  }
  return results;
}

void start(const PictureEngine& engine, const SessionState* session, nb::object task) {
  // The reference is the task's own, which lets go of it while it has the GIL.
  run_in_background(engine.lane(session), [held = task.release()] {
    const nb::gil_scoped_acquire gil;
    const nb::object callable = nb::steal(held);
    if (!nb::steal(PyObject_CallNoArgs(callable.ptr())).is_valid()) PyErr_WriteUnraisable(callable.ptr());
  });
}

// Calls `work(picture, warn, should_stop)` without the GIL. `given` is a path as str, a file's bytes, or an
// array.
template <typename Work>
void with_picture(const PictureEngine& engine, nb::handle given, const Work& work) {
  const bool is_path = nb::isinstance<nb::str>(given);
  const bool is_file = is_path || nb::isinstance<nb::bytes>(given);
  const std::string text = is_file ? from_python(given) : "";
  FeedReader reader(engine);
  const Tensor pixels = is_file ? Tensor() : reader.read(given, {"picture", DType::uint8, Shape::unranked()});
  require(!device::is_on_device(pixels), "a picture cannot be on the GPU; give `run` the prepared array");
  Strings warnings;
  const auto keep = [&](std::string_view message) { warnings.emplace_back(message); };
  run_interruptibly([&](const auto& should_stop) {
    if (is_path) return work(Picture::open(text, engine.orientation()), keep, should_stop);
    work(is_file ? Picture(text, engine.orientation()) : Picture(pixels), keep, should_stop);
  });
  for (const std::string& message : warnings) warn(message);
}

nb::list detect(const PictureEngine& engine, nb::handle given, float threshold) {
  std::vector<Detection> detections;
  with_picture(engine, given,
               [&](const Picture& picture, Warn keep, const std::function<bool()>& should_stop) {
                 detections = engine.detect(picture, threshold, keep, should_stop);
               });
  nb::list rows;
  for (const auto& [box, score, label, name] : detections) {
    rows.append(
        nb::make_tuple(nb::make_tuple(box[0], box[1], box[2], box[3]), score, label, to_python(name)));
  }
  return rows;
}

nb::list classify_picture(const PictureEngine& engine, nb::handle given, int64_t top) {
  std::vector<ScoredClass> classes;
  with_picture(engine, given,
               [&](const Picture& picture, Warn keep, const std::function<bool()>& should_stop) {
                 classes = engine.classify(picture, top, keep, should_stop);
               });
  nb::list rows;
  for (const auto& [label, score, name] : classes) rows.append(nb::make_tuple(score, label, to_python(name)));
  return rows;
}

void save(const PictureEngine& engine, const nb::bytes& path, int opset, const nb::bytes& layout) {
  const std::string name = from_python(path);
  Strings warnings;
  const ExportOptions options{.opset = opset == 0 ? std::nullopt : std::optional(opset),
                              .is_channels_first = is_channels_first(from_python(layout)),
                              .warn = [&](std::string_view message) { warnings.emplace_back(message); }};
  {
    const ReleasedGil released;
    engine.save_as(name, options);
  }
  for (const std::string& message : warnings) warn(message);
}

void define(nb::module_& module) {
  // A model that a daemon thread or a global still holds at exit is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.attr("version") = to_python(version());
  define_graph_functions(module);
  module.def("close_background", close_background, nb::call_guard<ReleasedGil>());
  nb::class_<Stop>(module, "Stop").def(nb::init<double, bool>()).def("cancel", &Stop::cancel);
  nb::class_<SessionState>(module, "SessionState")
      .def(nb::init<>())
      .def("reset", &SessionState::reset, nb::call_guard<ReleasedGil>());
  nb::class_<PictureEngine>(module, "Engine")
      .def("__init__", load)
      .def("signatures", signature_names)
      .def("measured_error", [](const PictureEngine& engine) { return measured_error(engine.settings()); })
      .def("inputs", [](const PictureEngine& engine) { return describe_specs(engine.signature().inputs); })
      .def("outputs", [](const PictureEngine& engine) { return describe_specs(engine.signature().outputs); })
      .def("save", save)
      .def("skip_recipe_check", &PictureEngine::skip_recipe_check)
      .def("detect", detect)
      .def("classify", classify_picture)
      .def("reset", &PictureEngine::reset, nb::call_guard<ReleasedGil>())
      .def("start", start, nb::arg().none(), nb::arg())
      .def("run", run, nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg());
}

}  // namespace
}  // namespace thaw::core

NB_MODULE(_thaw, module) { thaw::core::define(module); }
