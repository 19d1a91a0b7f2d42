#pragma once

#include <map>
#include <optional>
#include <string>

#include "serve/http.h"

namespace thaw::core::serve {

enum class Api { predict, classify, regress, status, metadata, health, metrics, page, other };

std::string_view to_string(Api api);
constexpr bool runs_model(Api api) { return api <= Api::regress; }

// What a request's method and target ask for.
struct Route {
  // Empty if the query lacks it.
  std::string parameter(const std::string& name) const;

  Api api = Api::other;
  std::string model;
  std::optional<int64_t> version;
  std::optional<std::string> label;
  std::map<std::string, std::string> query;
};

// Throws for a target that means nothing with that method.
Route find_route(const Request& request);

}  // namespace thaw::core::serve
