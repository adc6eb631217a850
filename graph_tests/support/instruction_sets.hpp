#pragma once

#include <functional>

namespace dodiff::testing {

// Calls `test` under each instruction set that this processor runs, naming it in any failure.
void for_each_instruction_set(const std::function<void()>& test);

}  // namespace dodiff::testing
