#pragma once

#include "dodiff/sparsity_rule.hpp"

// The sparsity rules of gathers and scatters. With indices that constants decide, they cost only as much as the picked
// elements. Any other index may pick any position of its axis. `elements` is as in kernels::Indexing.
namespace dodiff::ops {

void sparsity_of_gather(const SparsityContext& op, bool elements);
void sparsity_of_scatter(const SparsityContext& op, bool elements, bool replaces);

}  // namespace dodiff::ops
