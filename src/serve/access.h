#pragma once

#include "serve/http.h"
#include "serve/options.h"

// Who may ask. Each check throws a Rejection.

namespace thaw::core::serve {

bool is_loopback(std::string_view host);

// Passes if the server has no token.
void check_token(const Request& request, const Options& options);

// Without a token, any web page that the user opens could reach the server through the browser: by posting to
// it, or by pointing a name of its own at 127.0.0.1.
void check_site(const Request& request, const Options& options);

}  // namespace thaw::core::serve
