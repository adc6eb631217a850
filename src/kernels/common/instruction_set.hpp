#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dodiff::kernels {

// The instruction sets that are compiled in and that this processor runs, best first.
std::vector<std::string> instruction_sets();

// The one that a kernel bound now would use.
std::string current_instruction_set();

// For tests: kernels bound from now on use this one of instruction_sets(). No other thread may be binding one.
void use_instruction_set(std::string_view name);

}  // namespace dodiff::kernels
