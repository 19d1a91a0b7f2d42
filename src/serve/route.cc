#include "serve/route.h"

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core::serve {
namespace {

// As in TensorFlow Serving, the fixed words of a path may be in any letter case.
bool take_word(std::string_view& path, std::string_view word) {
  const bool is_next = lowered(path.substr(0, word.size())) == word;
  if (is_next) path.remove_prefix(word.size());
  return is_next;
}

std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view part = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(part.size());
  return part;
}

std::map<std::string, std::string> read_query(std::string_view text) {
  std::map<std::string, std::string> query;
  while (!text.empty()) {
    text.remove_prefix(1);
    const std::string name = lowered(percent_decoded(take_until(text, "=&")));
    take_word(text, "=");
    query[name] = percent_decoded(take_until(text, "&"));
  }
  return query;
}

// Reads what follows "/v1/models/"; false if that is malformed.
bool read_model_path(std::string_view path, std::string_view method, Route& route) {
  route.model = percent_decoded(take_until(path, "/:"));
  if (take_word(path, "/versions/")) {
    const std::string_view digits = take_until(path, "/:");
    if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos) return false;
    require(std::from_chars(digits.begin(), digits.end(), route.version.emplace()).ec == std::errc(),
            "Failed to convert version: {} to numeric.", digits);
  } else if (take_word(path, "/labels/")) {
    route.label = percent_decoded(take_until(path, "/:"));
  }
  if (method == "GET") route.api = take_word(path, "/metadata") ? Api::metadata : Api::status;
  if (method == "POST" && take_word(path, ":")) {
    for (const Api api : {Api::predict, Api::classify, Api::regress}) {
      if (route.api == Api::other && take_word(path, to_string(api))) route.api = api;
    }
  }
  return route.api != Api::other && path.empty() && !route.model.empty();
}

}  // namespace

std::string_view to_string(Api api) {
  constexpr std::array kNames{"predict", "classify", "regress", "status", "metadata",
                              "health",  "metrics",  "page",    "other"};
  return kNames.at(static_cast<size_t>(api));
}

std::string Route::parameter(const std::string& name) const {
  const auto found = query.find(name);
  return found == query.end() ? "" : found->second;
}

Route find_route(const Request& request) {
  const std::string_view method = request.method == "HEAD" ? "GET" : std::string_view(request.method);
  std::string_view rest = request.target;
  std::string_view path = take_until(rest, "?");
  Route route{.query = read_query(rest)};
  if (take_word(path, "/v1/")) {
    require(method != "GET" || lowered(path) != "models", "Missing model name in request.");
    if (take_word(path, "models/") && read_model_path(path, method, route)) return route;
    fail("Malformed request: {} {}", printable(request.method), printable(request.target));
  }
  if (path == "/") route.api = Api::page;
  if (path == "/health") route.api = Api::health;
  if (path == "/metrics" || path == "/monitoring/prometheus/metrics") route.api = Api::metrics;
  if (route.api == Api::other || method != "GET") {
    throw Rejection{404, fmt::format("there is no {} {}; models are at /v1/models/NAME",
                                     printable(request.method), printable(path))};
  }
  return route;
}

}  // namespace thaw::core::serve
