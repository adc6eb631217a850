#pragma once

#include <optional>

#include "ops/control/loops.hpp"

namespace dodiff::ops {

// A body may compute the same table in every step before it looks rows up, as in gather(2 * table, i). The gradient of
// that computation would touch every row in every step. This adds the computation before the loop, and returns the loop
// that reads its result. It returns nothing if there is no such table. `wanted` marks the invariants that want a
// gradient.
std::optional<Scan> with_tables_computed_first(const Scan& loop, const Mask& wanted);

}  // namespace dodiff::ops
