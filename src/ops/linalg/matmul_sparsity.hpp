#pragma once

#include "dodiff/sparsity_rule.hpp"

namespace dodiff::ops {

// An element of a product depends on a row of one factor and a column of the other, but not on what meets a zero that
// constants decide.
void sparsity_of_matmul(const SparsityContext& op);

}  // namespace dodiff::ops
