#pragma once

#include <cstdint>
#include <functional>

#include "dodiff/compiler.h"

/// @file
/// @ingroup training
/// Runs your own work, such as the loading of a batch, on the threads that dodiff uses.

namespace dodiff {

/// Calls `task(index)` for each index in `[0, count)`, in parallel and in any order, and waits for all calls. `threads`
/// has the meaning of CompileOptions::threads. If calls throw, later indices may be skipped, and the exception of the
/// lowest index is rethrown.
DODIFF_API void parallel_for(std::int64_t count, const std::function<void(std::int64_t index)>& task, int threads = 0);

}  // namespace dodiff
