#include "serve/metrics.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core::serve {
namespace {

std::string model_label(std::string_view name) {
  std::string label = "model=\"";
  for (const char c : is_utf8(name) ? std::string(name) : printable(name)) {
    if (c == '"' || c == '\\' || c == '\n') label += '\\';
    label += c == '\n' ? 'n' : c;
  }
  return label + '"';
}

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP thaw_{0} {1}\n# TYPE thaw_{0} {2}\n", name, help, type);
}

}  // namespace

void Metrics::count(Api api, int status, double seconds) {
  const std::lock_guard lock(mutex_);
  ++requests_[{api, status}];
  if (!runs_model(api) || status != 200) return;
  ++durations_[std::ranges::lower_bound(kBounds, seconds) - kBounds.begin()];
  seconds_ += seconds;
}

std::string Metrics::text(std::string_view model, int64_t version, int64_t failed_loads) const {
  const std::string label = model_label(model);
  std::string out;
  const auto add = [&](std::string_view name, std::string_view help, int64_t value) {
    out += heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    out += fmt::format("thaw_{}{{{}}} {}\n", name, label, value);
  };
  add("model_version", "The version in service.", version);
  add("failed_loads_total", "Attempts to load a version that failed.", failed_loads);
  add("batches_total", "Runs that were started for more than one request.", batches);
  add("batched_requests_total", "Requests in those runs.", batched_requests);
  add("queued_requests", "Requests that wait for their turn.", queued_requests);
  add("connections", "Open connections.", connections);
  add("buffered_bytes", "Bytes of the bodies and answers that are held.", buffered_bytes);

  const std::lock_guard lock(mutex_);
  out += heading("requests_total", "counter", "Requests that were answered.");
  for (const auto& [key, count] : requests_) {
    out += fmt::format("thaw_requests_total{{{},api=\"{}\",code=\"{}\"}} {}\n", label, to_string(key.first),
                       key.second, count);
  }
  out += heading("request_seconds", "histogram", "From a whole request to the model's answer.");
  int64_t count = 0;
  for (size_t i = 0; i < durations_.size(); ++i) {
    out += fmt::format("thaw_request_seconds_bucket{{{},le=\"{}\"}} {}\n", label,
                       i < kBounds.size() ? fmt::format("{}", kBounds[i]) : "+Inf", count += durations_[i]);
  }
  return out + fmt::format("thaw_request_seconds_sum{{{0}}} {1}\nthaw_request_seconds_count{{{0}}} {2}\n",
                           label, seconds_, count);
}

}  // namespace thaw::core::serve
