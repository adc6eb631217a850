#pragma once

#include <optional>

#include "dodiff/fit.hpp"
#include "train/learners/peers.hpp"
#include "train/loss/loss_formula.hpp"
#include "train/report/scoring.hpp"

namespace dodiff::train {

void check_task(const Task& task);

// A task in inference mode, compiled once. It leaves the random state where it was.
class Evaluator {
 public:
  Evaluator(const Task& task, const CompileOptions& options);
  // Each rank runs a part of the rows, and all get the whole result.
  Evaluation operator()(const Dataset& data, std::int64_t batch, const Peers& peers) const;

 private:
  Graph graph_;
  std::optional<LossFormula> formula_;
  // Gives the loss's parts, and for metrics the prediction, the target and the factors of the weights.
  std::optional<Function> function_;
  std::optional<std::size_t> prediction_at_;
  TargetWeights weights_;
  ClassificationOptions reading_;
};

}  // namespace dodiff::train
