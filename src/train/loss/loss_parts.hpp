#pragma once

#include "train/loss/loss_formula.hpp"

namespace dodiff::train {

// A loss, cut where it reduces over the rows. A piece that cannot be cut so is taken to be a mean over the rows.
struct LossParts {
  // The loss in the form to differentiate, and as it is computed from `outputs`.
  Variable loss;
  Variable value;
  // What a batch computes for LossFormula::measure: each part's value, followed by its count if it has one.
  Variables outputs;
  // What the loss of a batch is divided by, as a float64 scalar. Undefined for a loss that is a plain sum.
  Variable batch_weight;
  LossFormula formula;
};

// Adds nodes to the loss's graph, so it belongs under a Scaffold. Only `formula` may outlive that.
LossParts split_loss(const Variables& inputs, const Variable& loss);

}  // namespace dodiff::train
