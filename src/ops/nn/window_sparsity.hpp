#pragma once

#include "dodiff/sparsity_rule.hpp"

// The sparsity rules of the ops that slide a window over an image.
namespace dodiff::ops {

void sparsity_of_fold_windows(const SparsityContext& op);
void sparsity_of_pool(const SparsityContext& op);
void sparsity_of_pool_bp(const SparsityContext& op);
// For conv, conv_transpose and conv_weight_bp. Weights that constants make zero add no dependence, so a stencil keeps
// its shape.
void sparsity_of_convolution(const SparsityContext& op);

}  // namespace dodiff::ops
