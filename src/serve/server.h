#pragma once

#include "base/function_ref.h"
#include "serve/options.h"

namespace thaw::core::serve {

// Loads the model, tells `on_ready` where it is, as "http://127.0.0.1:8501", and serves. After SIGTERM or
// SIGINT it answers the requests that it has and returns; a second signal cuts those short.
void run_server(Options options, FunctionRef<void(const std::string& url)> on_ready);

}  // namespace thaw::core::serve
