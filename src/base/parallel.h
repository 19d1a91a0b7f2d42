#pragma once

#include <cstdint>

#include "base/function_ref.h"

// Loops over the threads of the calling thread's current ThreadPool. Without one, and inside another
// parallel loop, they run on the caller alone. The first exception of a task is thrown to the caller.

namespace thaw::core {

// Calls `task(i)` for each i below `count`. Neighbouring tasks tend to run on one thread, and the same part
// of the range on the same thread from loop to loop, so a layer finds the last one's output in its cache.
void parallel_for(int64_t count, FunctionRef<void(int64_t)> task);

// Splits [0, count) into a few ranges for each thread, or not at all when it is too little work to share.
// `cost` is the rough number of arithmetic operations for one index.
void parallel_ranges(int64_t count, int64_t cost, FunctionRef<void(int64_t begin, int64_t end)> task);

// The most threads that a parallel loop would use here.
int parallel_threads();

}  // namespace thaw::core
