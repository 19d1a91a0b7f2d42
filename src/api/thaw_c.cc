// The C API, over the C++ one.

#include "thaw/thaw_c.h"

#include "api/public_types.h"
#include "api/text_options.h"
#include "base/fork_safe_mutex.h"
#include "base/function_ref.h"

namespace thaw {
namespace {

static_assert(THAW_STRING == static_cast<int>(DType::string));

// Specs, and the C structs that point into them.
struct SpecList {
  explicit SpecList(std::vector<TensorSpec> given) : specs(std::move(given)) {
    for (const auto& [name, dtype, shape] : specs) {
      views.push_back({name.c_str(), static_cast<thaw_dtype>(dtype),
                       shape ? static_cast<int32_t>(shape->size()) : -1, shape ? shape->data() : nullptr});
    }
  }

  std::vector<TensorSpec> specs;
  std::vector<thaw_spec> views;
};

}  // namespace
}  // namespace thaw

// NOLINTBEGIN(readability-identifier-naming): these are C's names.
struct thaw_model {
  explicit thaw_model(thaw::Model loaded) : model(std::move(loaded)), signatures(model.signatures()) {
    for (const std::string& name : signatures) signature_views.push_back(name.c_str());
  }

  thaw::Model model;
  std::vector<std::string> signatures;
  std::vector<const char*> signature_views;
  mutable thaw::core::ForkSafeMutex mutex;
  mutable std::map<std::pair<std::string, bool>, thaw::SpecList> specs;  // by signature, and whether inputs
};

struct thaw_session {
  thaw::Model model;
  std::shared_ptr<thaw::Session> session;
};

struct thaw_call {
  thaw::Model model;
  std::shared_ptr<thaw::Session> session;  // may be null
  thaw::RunOptions options;
  std::stop_source stop;
  thaw::Feeds feeds;
  std::optional<thaw::Outputs> outputs;
  std::map<const thaw::Tensor*, std::vector<thaw_string>> output_strings;
};
// NOLINTEND(readability-identifier-naming)

namespace thaw {
namespace {

thread_local std::string last_error;

thaw_status report(thaw_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

thaw_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::bad_input:
      return THAW_BAD_INPUT;
    case Error::Kind::unsupported:
      return THAW_UNSUPPORTED;
    case Error::Kind::cancelled:
      return THAW_CANCELLED;
    case Error::Kind::timed_out:
      return THAW_TIMED_OUT;
    default:
      return THAW_INTERNAL;
  }
}

// No exception may reach C.
thaw_status guarded(core::FunctionRef<void()> work) noexcept {
  try {
    translating(work);
    return THAW_OK;
  } catch (const Error& error) {
    return report(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(THAW_INTERNAL, "out of memory");
  } catch (const std::exception& error) {
    return report(THAW_INTERNAL, error.what());
  } catch (...) {
    return report(THAW_INTERNAL, "an unknown exception was thrown");
  }
}

template <typename T>
T* needed(T* argument, std::string_view name) {
  core::require(argument != nullptr, "the argument `{}` is NULL", name);
  return argument;
}

// Stores the handle that `make` gives, or null.
template <typename Handle, typename Make>
thaw_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    core::require(handle != nullptr, "the place for the new handle is NULL");
    *handle = nullptr;
    *handle = make();
  });
}

Options read_options(const char* const* texts) {
  Options options;
  for (; texts && *texts; ++texts) apply_option(*texts, options);
  return options;
}

void list_specs(const thaw_model& model, const char* signature, bool of_inputs, const thaw_spec** specs,
                size_t* count) {
  const std::string name = signature ? signature : "";
  std::vector<TensorSpec> described = of_inputs ? model.model.inputs(name) : model.model.outputs(name);
  const std::lock_guard lock(model.mutex);
  const SpecList& list = model.specs.try_emplace({name, of_inputs}, std::move(described)).first->second;
  *needed(specs, "specs") = list.views.data();
  *needed(count, "count") = list.views.size();
}

thaw_call* new_call(const Model& model, std::shared_ptr<Session> session, const char* signature) {
  RunOptions options{.signature = signature ? signature : ""};
  model.outputs(options.signature);  // fails on an unknown one
  const std::stop_source stop;
  options.stop = stop.get_token();
  return new thaw_call{model, std::move(session), std::move(options), stop};
}

Buffer view_of(const thaw_tensor& tensor) {
  core::require(tensor.rank >= 0 && tensor.rank <= core::kMaxRank, "a tensor cannot have the rank {}",
                tensor.rank);
  const int64_t* dims = tensor.rank > 0 ? needed(tensor.dims, "dims") : nullptr;
  return Buffer::view(static_cast<DType>(tensor.dtype), const_cast<void*>(tensor.data),
                      Shape(dims, dims + tensor.rank));
}

Tensor read_feed(const thaw_tensor& tensor) {
  Tensor view = view_of(tensor);
  if (view.dtype() != DType::string) return view;
  core::Tensor strings = core::Tensor::allocate(core::DType::string, core::Shape(view.shape()));
  const auto* given = static_cast<const thaw_string*>(tensor.data);
  for (std::string& text : strings.elements<std::string>()) {
    if (given->size > 0) text.assign(needed(given->data, "data of a string"), given->size);
    ++given;
  }
  return to_public(strings);
}

void run(thaw_call& call) {
  // The last outputs live through the run, as they may be its feeds.
  const std::optional<Outputs> last = std::exchange(call.outputs, std::nullopt);
  call.output_strings.clear();
  const Outputs& outputs = call.outputs.emplace(call.session ? call.session->run(call.feeds, call.options)
                                                             : call.model.run(call.feeds, call.options));
  for (const auto& [name, output] : outputs) {
    if (output.dtype() != DType::string) continue;
    std::vector<thaw_string>& views = call.output_strings[&output];
    for (const std::string& text : output.elements<std::string>())
      views.push_back({text.c_str(), text.size()});
  }
}

thaw_tensor output_of(const thaw_call& call, const char* name) {
  if (!call.outputs) core::fail("the call has no outputs, as it has not run or its latest run failed");
  const Tensor& output = (*call.outputs)[name];
  return {static_cast<thaw_dtype>(output.dtype()), static_cast<int32_t>(output.shape().size()),
          output.shape().data(),
          output.dtype() == DType::string ? call.output_strings.at(&output).data() : output.data()};
}

}  // namespace
}  // namespace thaw

using thaw::create;
using thaw::guarded;
using thaw::needed;

const char* thaw_version() { return thaw::version().data(); }

const char* thaw_last_error() { return thaw::last_error.c_str(); }

thaw_status thaw_model_load(const char* path, const char* const* options, thaw_model** model) {
  return create(model, [&] {
    return new thaw_model(thaw::Model::load(needed(path, "path"), thaw::read_options(options)));
  });
}

thaw_status thaw_model_load_bytes(const void* bytes, size_t size, const char* const* options,
                                  thaw_model** model) {
  return create(model, [&] {
    const std::string_view contents(static_cast<const char*>(needed(bytes, "bytes")), size);
    return new thaw_model(thaw::Model::load_bytes(contents, thaw::read_options(options)));
  });
}

thaw_status thaw_model_save(const thaw_model* model, const char* path) {
  return guarded([&] { needed(model, "model")->model.save(needed(path, "path")); });
}

thaw_status thaw_model_reset(const thaw_model* model) {
  return guarded([&] { needed(model, "model")->model.reset(); });
}

void thaw_model_free(thaw_model* model) { delete model; }

thaw_status thaw_model_signatures(const thaw_model* model, const char* const** names, size_t* count) {
  return guarded([&] {
    *needed(names, "names") = needed(model, "model")->signature_views.data();
    *needed(count, "count") = model->signature_views.size();
  });
}

thaw_status thaw_model_inputs(const thaw_model* model, const char* signature, const thaw_spec** specs,
                              size_t* count) {
  return guarded([&] { thaw::list_specs(*needed(model, "model"), signature, true, specs, count); });
}

thaw_status thaw_model_outputs(const thaw_model* model, const char* signature, const thaw_spec** specs,
                               size_t* count) {
  return guarded([&] { thaw::list_specs(*needed(model, "model"), signature, false, specs, count); });
}

thaw_status thaw_session_new(const thaw_model* model, thaw_session** session) {
  return create(session, [&] {
    const thaw::Model& shared = needed(model, "model")->model;
    return new thaw_session{shared, std::make_shared<thaw::Session>(shared.session())};
  });
}

thaw_status thaw_session_reset(thaw_session* session) {
  return guarded([&] { needed(session, "session")->session->reset(); });
}

void thaw_session_free(thaw_session* session) { delete session; }

thaw_status thaw_call_new(const thaw_model* model, const char* signature, thaw_call** call) {
  return create(call, [&] { return thaw::new_call(needed(model, "model")->model, nullptr, signature); });
}

thaw_status thaw_call_new_in_session(thaw_session* session, const char* signature, thaw_call** call) {
  return create(call, [&] {
    const thaw_session& owner = *needed(session, "session");
    return thaw::new_call(owner.model, owner.session, signature);
  });
}

thaw_status thaw_call_feed(thaw_call* call, const char* name, const thaw_tensor* tensor) {
  return guarded([&] {
    needed(call, "call")
        ->feeds.insert_or_assign(needed(name, "name"), thaw::read_feed(*needed(tensor, "tensor")));
  });
}

thaw_status thaw_call_output_into(thaw_call* call, const char* name, const thaw_tensor* tensor) {
  return guarded([&] {
    const thaw::Buffer buffer = thaw::view_of(*needed(tensor, "tensor"));
    thaw::core::require(buffer.dtype() != thaw::DType::string,
                        "strings cannot be written to a buffer; read them with thaw_call_output");
    needed(call, "call")->options.out.insert_or_assign(needed(name, "name"), buffer);
  });
}

thaw_status thaw_call_set_timeout(thaw_call* call, double seconds) {
  return guarded([&] { needed(call, "call")->options.timeout = std::chrono::duration<double>(seconds); });
}

thaw_status thaw_call_run(thaw_call* call) {
  return guarded([&] { thaw::run(*needed(call, "call")); });
}

void thaw_call_cancel(thaw_call* call) {
  if (call) call->stop.request_stop();
}

thaw_status thaw_call_output(const thaw_call* call, const char* name, thaw_tensor* tensor) {
  return guarded(
      [&] { *needed(tensor, "tensor") = thaw::output_of(*needed(call, "call"), needed(name, "name")); });
}

void thaw_call_free(thaw_call* call) { delete call; }
