#include "serve/service.h"

#include "base/text.h"
#include "serve/access.h"
#include "serve/batch.h"

namespace thaw::core::serve {
namespace {

constexpr std::string_view kPage =
#include "page.html.inc"
    ;

Response page(std::string_view model) {
  constexpr std::string_view kPlace = "MODEL_NAME";
  std::string html(kPage);
  html.replace(html.find(kPlace), kPlace.size(), percent_encoded(model));
  return {200,
          std::move(html),
          "text/html; charset=utf-8",
          {{"Content-Security-Policy",
            "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:; "
            "connect-src 'self'; frame-ancestors 'none'"}}};
}

}  // namespace

Service::Service(Options options) : options_(std::move(options)), versions_(options_) {}

Admission Service::admit(const Request& request) const {
  Admission admission;
  try {
    route(request, admission);
  } catch (...) {
    admission.response = current_error();
  }
  return admission;
}

void Service::route(const Request& request, Admission& admission) const {
  const Route& route = admission.route = find_route(request);
  // A probe has neither a token nor the server's name.
  if (route.api == Api::health) {
    admission.response = {200, "{\"status\": \"ok\"}\n"};
    return;
  }
  check_site(request, options_);
  // A browser cannot send the token for the page itself, which asks for it.
  if (route.api == Api::page) {
    admission.response = page(options_.name);
    return;
  }
  check_token(request, options_);
  if (route.label && route.api != Api::status)
    fail("Unrecognized servable version label: {}", printable(*route.label));
  if (route.api == Api::metrics) {
    admission.response = {
        200, metrics_.text(options_.name, versions_.current()->number(), versions_.failed_loads()),
        "text/plain; version=0.0.4; charset=utf-8"};
  } else if (route.api == Api::status) {
    admission.response = status(route);
  } else if (route.api == Api::metadata) {
    admission.response = {200, find_version(route)->metadata()};
  } else {
    admission.version = find_version(route);
  }
}

Response Service::status(const Route& route) const {
  const auto body = route.model == options_.name ? versions_.status(route.version) : std::nullopt;
  if (body) return {200, *body};
  const std::string which = route.version ? fmt::format("version {}", *route.version) : "any versions";
  return error_response(404, fmt::format("Could not find {} of model {}", which, route.model));
}

std::shared_ptr<const Version> Service::find_version(const Route& route) const {
  std::shared_ptr<const Version> version = versions_.current();
  if (route.model == options_.name && route.version.value_or(version->number()) == version->number())
    return version;
  throw Rejection{404, "Servable not found for request: " +
                           (route.version ? fmt::format("Specific({}, {})", route.model, *route.version)
                                          : fmt::format("Latest({})", route.model))};
}

Response Service::handle(Request request) const {
  const Admission admission = admit(request);
  if (admission.response) return *admission.response;
  const Clock::time_point deadline = Clock::now() + options_.timeout;
  try {
    Response response;
    Batch({decode_call(*admission.version, admission.route, std::move(request)),
           [&] { return Clock::now() >= deadline; }, [&](Response given) { response = std::move(given); }})
        .run();
    return response;
  } catch (...) {
    return current_error();
  }
}

}  // namespace thaw::core::serve
