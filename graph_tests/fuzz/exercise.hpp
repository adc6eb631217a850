#pragma once

#include <cstdint>
#include <string_view>

#include "dodiff/graph.hpp"

namespace dodiff::fuzz {

// Ends the process, so that libFuzzer keeps the input.
[[noreturn]] void report_finding(std::string_view text);

// Saves a graph that has loaded and reads it back, and runs it and its gradient, node by node and planned, on small
// inputs that follow from `seed`. What is too large to run is only planned.
void exercise(const Graph& graph, std::uint64_t seed);

}  // namespace dodiff::fuzz
