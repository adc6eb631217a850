#include "train/loop/evaluator.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/modes.hpp"
#include "graph/inference.hpp"
#include "graph/scaffold.hpp"
#include "solvers/support/checks.hpp"
#include "train/learners/stored_values.hpp"
#include "train/loop/bad_rows.hpp"
#include "train/loss/loss_parts.hpp"

namespace dodiff {
namespace train {
namespace {

// Each part is freed once it is copied.
Tensor join_rows(std::vector<Tensor> parts) {
  Sizes shape = parts[0].shape();
  if (shape.empty()) fail("a prediction and its target need an axis of rows");
  shape[0] = 0;
  for (const Tensor& part : parts) {
    if (!std::ranges::equal(std::span(part.shape()).subspan(1), std::span(shape).subspan(1))) {
      fail("metrics need rows of one shape, but batches gave {} and {}", parts[0].type(), part.type());
    }
    shape[0] += part.shape()[0];
  }
  Tensor whole = Tensor::empty(parts[0].dtype(), shape);
  auto* target = static_cast<char*>(whole.bytes());
  for (Tensor& part : parts) {
    target = std::copy_n(static_cast<const char*>(part.bytes()), part.byte_count(), target);
    part = {};
  }
  return whole;
}

// Every rank's batches, in order. Undefined if there are none.
Tensor gather(std::vector<Tensor> own, const Peers& peers) {
  NamedTensors joined;
  if (!own.empty()) joined[""] = join_rows(std::move(own));
  if (peers.alone()) return joined[""];
  std::vector<Tensor> parts;
  for (int root = 0; root < peers.size(); ++root) {
    for (const auto& [name, part] : peers.share(joined, root)) parts.push_back(part);
  }
  return parts.empty() ? Tensor() : join_rows(std::move(parts));
}

}  // namespace

void check_task(const Task& task) {
  solvers::check_loss(task.loss);
  if (task.prediction.defined() != task.target.defined()) fail("metrics need both a prediction and a target");
  for (const Variable& variable : {task.prediction, task.target}) {
    if (variable.defined() && variable.graph() != task.loss.graph()) fail("{} belongs to another graph", variable);
  }
}

Evaluator::Evaluator(const Task& task, const CompileOptions& options) : graph_(task.loss.graph()) {
  const Scaffold scaffold(graph_);
  LossParts parts = split_loss(task.inputs, task.loss);
  Variables outputs = parts.outputs;
  formula_ = std::move(parts.formula);
  if (task.prediction.defined()) {
    prediction_at_ = outputs.size();
    outputs.insert(outputs.end(), {task.prediction, task.target});
    weights_ = TargetWeights(task, outputs);
    reading_ = reading_of_prediction(task);
  }
  function_ = compile(task.inputs, inference_mode(outputs), {}, options);
}

Evaluation Evaluator::operator()(const Dataset& data, std::int64_t batch, const Peers& peers) const {
  const SameDraws same_draws(graph_);
  const Sizes all = iota(data.row_count());
  Tally own;
  Tally last;
  std::vector<Tensor> predictions;
  std::vector<Tensor> targets;
  std::vector<Tensor> weights;
  for (std::span<const std::int64_t> left = peers.part_of(all); !left.empty();) {
    const std::span<const std::int64_t> rows = left.first(std::min<std::int64_t>(batch, std::ssize(left)));
    left = left.subspan(rows.size());
    const std::vector<Tensor> results = (*function_)(data.batch(rows));
    formula_->measure(results, rows.size(), last);
    formula_->add(own, last);
    if (!prediction_at_) continue;
    predictions.push_back(results[*prediction_at_].clone());
    targets.push_back(results[*prediction_at_ + 1].clone());
    if (Tensor weight = weights_(results, targets.back()); weight.defined()) weights.push_back(std::move(weight));
  }

  Evaluation evaluation{.loss = formula_->loss(formula_->total(peers.gather(own, formula_->tally_size())))};
  if (!prediction_at_) return evaluation;
  evaluation.predictions = gather(std::move(predictions), peers);
  evaluation.targets = gather(std::move(targets), peers);
  evaluation.weights = gather(std::move(weights), peers);
  if (is_floating(evaluation.targets.dtype())) {
    evaluation.regression = regression_metrics(evaluation.predictions, evaluation.targets, evaluation.weights);
  } else {
    ClassificationOptions options = reading_;
    options.weights = evaluation.weights;
    evaluation.classification = classification_metrics(evaluation.predictions, evaluation.targets, options);
  }
  return evaluation;
}

}  // namespace train

Evaluation evaluate(const Task& task, const Dataset& data, const EvaluateOptions& options) try {
  train::check_task(task);
  check_count("batch", options.batch);
  if (data.row_count() == 0) fail("the data has no rows");
  const train::Evaluator evaluator(task, options.compile);
  const auto blame = [&] {
    const Sizes rows = iota(data.row_count());
    return train::name_bad_row(task, {data, "data", rows, std::min<std::int64_t>(options.batch, std::ssize(rows)), {}},
                               options.compile);
  };
  Evaluation evaluation;
  train::blaming([&] { evaluation = evaluator(data, options.batch, train::Peers(nullptr)); }, blame);
  return evaluation;
} catch (const Error&) {
  rethrow_within("evaluate");
}

}  // namespace dodiff
