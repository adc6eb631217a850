#pragma once

namespace dodiff::platform {

// How many of `count` more threads the system lets the process have at once.
int count_startable_threads(int count);

// Whether this process was forked from one that had threads, none of which it has inherited.
bool has_lost_threads();

}  // namespace dodiff::platform
