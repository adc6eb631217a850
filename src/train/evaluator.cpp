#include "train/evaluator.hpp"

#include <algorithm>
#include <cstring>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "graph/inference.hpp"
#include "graph/random_state.hpp"
#include "train/checks.hpp"
#include "train/scaffold.hpp"

namespace dodiff {
namespace train {
namespace {

Function compile_task(const Task& task, const CompileOptions& options) {
  const Scaffold scaffold(task.loss.graph());
  return compile(task.inputs,
                 task.prediction.defined() ? Variables{task.loss, task.prediction, task.target} : Variables{task.loss},
                 {}, options);
}

Tensor join_rows(const std::vector<Tensor>& parts) {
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
  for (const Tensor& part : parts)
    target = std::copy_n(static_cast<const char*>(part.bytes()), part.byte_count(), target);
  return whole;
}

// Every rank's batches, in order.
Tensor gather(const std::vector<Tensor>& own, const Peers& peers) {
  NamedTensors joined;
  if (!own.empty()) joined[""] = join_rows(own);
  if (peers.alone()) return joined.at("");
  std::vector<Tensor> parts;
  for (int root = 0; root < peers.size(); ++root) {
    for (const auto& [name, part] : peers.share(joined, root)) parts.push_back(part);
  }
  return join_rows(parts);
}

}  // namespace

void check_task(const Task& task) {
  check_loss(task.loss);
  if (task.prediction.defined() != task.target.defined()) {
    fail("metrics need both a prediction and a target");
  }
}

Evaluator::Evaluator(const Task& task, const CompileOptions& options)
    : graph_(task.loss.graph()), function_(compile_task(task, options)) {}

Evaluation Evaluator::operator()(const Dataset& data, std::int64_t batch, const Peers& peers) const {
  const Tensor random_state = graph_.contains(kRandomStateName) ? graph_[kRandomStateName].value() : Tensor();
  const Sizes all = iota(data.row_count());
  double total = 0;
  std::vector<Tensor> predictions;
  std::vector<Tensor> targets;
  bool has_metrics = false;
  for (std::span<const std::int64_t> left = peers.part_of(all); !left.empty();) {
    const std::span<const std::int64_t> rows = left.first(std::min(batch, std::ssize(left)));
    left = left.subspan(rows.size());
    const Results results = function_(data.batch(rows));
    total += results[0].item<double>() * static_cast<double>(rows.size());
    has_metrics = results.size() > 1;
    if (!has_metrics) continue;
    predictions.push_back(results[1].clone());
    targets.push_back(results[2].clone());
  }
  if (random_state.defined()) graph_[kRandomStateName].set_value(random_state);

  Evaluation evaluation{.loss = peers.sum(total) / static_cast<double>(data.row_count())};
  if (peers.sum(has_metrics ? 1 : 0) == 0) return evaluation;
  evaluation.predictions = gather(predictions, peers);
  evaluation.targets = gather(targets, peers);
  if (is_floating(evaluation.targets.dtype())) {
    evaluation.regression = regression_metrics(evaluation.predictions, evaluation.targets);
  } else {
    evaluation.classification = classification_metrics(evaluation.predictions, evaluation.targets);
  }
  return evaluation;
}

}  // namespace train

Evaluation evaluate(const Task& task, const Dataset& data, const EvaluateOptions& options) try {
  train::check_task(task);
  train::check_count("batch", options.batch);
  if (data.row_count() == 0) fail("the data has no rows");
  return train::Evaluator(task, options.compile)(data, options.batch, train::Peers(nullptr));
} catch (const Error&) {
  rethrow_within("evaluate");
}

}  // namespace dodiff
