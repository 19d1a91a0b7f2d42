#pragma once

#include "serve/http.h"
#include "serve/route.h"
#include "serve/version.h"

namespace thaw::core::serve {

// A decoded request: what to run, and how to answer. It is valid as long as its version.
struct Call {
  const Version* version;
  const Signature* signature;
  std::vector<Tensor> feeds;  // an empty Tensor for an input that is not fed
  std::function<Response(const NamedArrays& outputs, float best_score)> respond;
};

// By what the body holds, as clients seldom name its type. Throws for a bad one.
Call decode_call(const Version& version, const Route& route, Request request);

}  // namespace thaw::core::serve
