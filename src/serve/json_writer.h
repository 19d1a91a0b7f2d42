#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

// Each of these adds JSON to the end of `out`.

namespace thaw::core::serve {

// A string. Bytes that are not UTF-8 are shown as escapes, so this is for names and messages.
void write_text(std::string& out, std::string_view text);

// Writes a tensor as nested lists, whole or in parts. A float has the fewest digits that read back as it, and
// never the form of an integer.
class TensorWriter {
 public:
  // Strings are {"b64": ...} if the name ends in "_bytes", or if they are not UTF-8. Fails once `out` is
  // longer than `most_bytes`.
  TensorWriter(std::string_view name, const Tensor& tensor, size_t most_bytes);

  void write_all(std::string& out) { write_from(out, 0); }
  void write_next_row(std::string& out) { write_from(out, 1); }
  void write_next_element(std::string& out) { write_from(out, tensor_.rank()); }

 private:
  void write_from(std::string& out, int axis);
  void write_element(std::string& out, int64_t index) const;

  Tensor tensor_;
  bool is_binary_;
  size_t most_bytes_;
  int64_t next_ = 0;
};

}  // namespace thaw::core::serve
