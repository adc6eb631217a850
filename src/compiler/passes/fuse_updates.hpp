#pragma once

#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// Joins an Adam update with the product that makes its gradient, where the product's operands are smaller than that.
// The gradient is then never stored, and the update's traffic with memory overlaps the multiplications.
bool fuse_updates(SubgraphData& function);

}  // namespace dodiff::compiler
