#pragma once

#include <array>

#include "dodiff/op.hpp"

namespace dodiff::ops {

// Adds a branch between the gradients of a cond's two sides, and returns its results. Inside a subgraph, the rows that
// they read from large tables come from a branch of their own, so a loop around them can save just those.
Variables add_gradient_cond(const DiffContext& op, const std::array<Closure, 2>& gradients,
                            const Variables& cotangents);

}  // namespace dodiff::ops
