#pragma once

#include <span>

#include "dodiff/fit.hpp"

namespace dodiff::train {

// The weight that a task's loss gives each target: the product of the masks and weights on the way from the target's
// term to the loss. A target with several terms has the greatest of their weights.
class TargetWeights {
 public:
  TargetWeights() = default;
  // Appends to `outputs` the factors that a batch must compute. It adds nodes, so it belongs under a Scaffold.
  TargetWeights(const Task& task, Variables& outputs);

  // From a batch's values of all `outputs`: float64 in the targets' shape, or undefined if the loss weighs nothing.
  Tensor operator()(std::span<const Tensor> outputs, const Tensor& targets) const;

 private:
  // For each term, the places of its factors among the outputs.
  std::vector<std::vector<std::size_t>> terms_;
};

// Whether the loss reads the prediction as logits, and along which axis its classes lie.
ClassificationOptions reading_of_prediction(const Task& task);

}  // namespace dodiff::train
