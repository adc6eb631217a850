#pragma once

#include "train/loss/row_flow.hpp"

namespace dodiff::train {

struct ExpandedLoss {
  Variable loss;
  // Whether a scalar was moved out of a sum, as in sum(terms * weights / sum(weights)). Only this form then has a
  // finite gradient for a batch of no weight.
  bool is_factored = false;
};

// Adds nodes that compute the same loss, with its reductions over rows spelled out as plain sums, means and extremes.
ExpandedLoss expand_loss(const Variable& loss, RowFlow& flow);

}  // namespace dodiff::train
