#pragma once

#include "serve/http.h"
#include "serve/metrics.h"
#include "serve/route.h"
#include "serve/versions.h"

namespace thaw::core::serve {

// What becomes of a request: an answer, or else a run of a version.
struct Admission {
  Route route;
  std::optional<Response> response;
  std::shared_ptr<const Version> version;
};

// The server without its sockets and threads. Its const methods may be called from many threads at once, and
// throw nothing.
class Service {
 public:
  // Loads the model.
  explicit Service(Options options);

  // Needs no body, so that none is kept for a request that is refused.
  Admission admit(const Request& request) const;
  // The whole of one request, on the caller's thread and within the timeout.
  Response handle(Request request) const;

  const Options& options() const { return options_; }
  Versions& versions() { return versions_; }
  Metrics& metrics() { return metrics_; }

 private:
  void route(const Request& request, Admission& admission) const;
  Response status(const Route& route) const;
  std::shared_ptr<const Version> find_version(const Route& route) const;

  Options options_;
  Versions versions_;
  Metrics metrics_;
};

}  // namespace thaw::core::serve
