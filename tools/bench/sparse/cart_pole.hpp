#pragma once

#include <cstdint>
#include <dodiff/variable.hpp>
#include <string_view>

// The swing-up of a pole on a cart, by multiple shooting with one RK4 step in each stage. The unknowns are the four
// states and the force of each stage in turn, and then the last states. beside_casadi.py states the same problem.
namespace dodiff::tools {

struct ShootingProblem {
  Variable cost;
  // For each stage, the next states less those that the step gives.
  Variable defects;
};

inline constexpr std::int64_t kStates = 4;
inline constexpr std::int64_t kStageSize = kStates + 1;

// `form` is how the stages are written: "vmap", "slices", "scan", or "loop" for a C++ loop over scalars.
ShootingProblem cart_pole(const Variable& unknowns, std::string_view form);

}  // namespace dodiff::tools
