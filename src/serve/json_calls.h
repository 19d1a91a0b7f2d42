#pragma once

#include "serve/call.h"

// The JSON bodies of TensorFlow Serving's API, in both directions.

namespace thaw::core::serve {

Call decode_predict(const Version& version, std::string_view body);
// For :classify and :regress.
Call decode_examples(const Version& version, Api api, std::string_view body);

// {"outputs": ...}.
Response column_response(const NamedArrays& outputs, size_t most_bytes);

}  // namespace thaw::core::serve
