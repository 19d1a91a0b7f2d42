#include "base/denormals.h"

namespace thaw::core {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero
uint64_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;  // FPCR.FZ
uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Thaw builds for x86-64 and aarch64"
#endif

}  // namespace

FlushDenormals::FlushDenormals() : previous_(read_mode()) { write_mode(previous_ | kFlushBits); }
FlushDenormals::~FlushDenormals() { write_mode(previous_); }

}  // namespace thaw::core
