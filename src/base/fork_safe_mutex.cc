#include "base/fork_safe_mutex.h"

#include <pthread.h>

namespace thaw::core {
namespace {

// Shared by all who hold or await a mutex. It prefers readers, so a thread that holds one can take another.
pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_INITIALIZER;

// The child makes the gate anew, as the threads that waited at it are gone.
[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { pthread_rwlock_wrlock(&fork_gate); }, [] { pthread_rwlock_unlock(&fork_gate); },
                   [] { pthread_rwlock_init(&fork_gate, nullptr); });

}  // namespace

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&fork_gate);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&fork_gate);
}

}  // namespace thaw::core
