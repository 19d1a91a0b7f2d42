#pragma once

#include <functional>

// The process's threads for runs that nobody waits for: at most one for each usable core, started when they
// are needed and ended when they have been idle a while. A forked child has none of its parent's tasks.

namespace thaw::core {

// Tasks start in the order in which they come. Those of one `lane`, unless it is null, also wait for each
// other, without holding a thread. A task must not throw.
void run_in_background(const void* lane, std::function<void()> task);

// Once this is true, tasks should end as soon as they can.
bool is_background_closing();

// Waits for every task; any later one runs on its caller's thread. It is called at exit.
void close_background();

}  // namespace thaw::core
