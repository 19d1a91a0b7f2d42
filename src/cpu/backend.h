#pragma once

#include <memory>
#include <string>

namespace thaw::core {

class Backend;

// Executables that share one backend share its packed weights.
std::shared_ptr<const Backend> make_cpu_backend();

// The instruction set that the kernels use on this machine, such as "AVX2".
std::string cpu_instruction_set();

}  // namespace thaw::core
