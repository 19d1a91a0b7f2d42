// What libFuzzer calls. A bundle says itself what reads it, so the targets differ only in their seeds.

#include <cstdio>

#include "fuzz/mutator.h"

namespace fuzz = thaw::core::fuzz;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::puts(fuzz::consume(fuzz::parse_bundle({reinterpret_cast<const char*>(data), size})).c_str());
  return 0;
}

[[gnu::visibility("default")]] size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most,
                                                              unsigned seed) {
  static fuzz::Editor editor(LLVMFuzzerMutate);
  editor.seed(seed);
  fuzz::Parts parts = fuzz::parse_bundle({reinterpret_cast<const char*>(data), size});
  fuzz::mutate(parts, editor);
  const std::string bundle = fuzz::to_bundle(parts);
  return bundle.empty() || bundle.size() > most ? size : bundle.copy(reinterpret_cast<char*>(data), most);
}
}
// NOLINTEND(readability-identifier-naming)
