#include "train/learner.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/modes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/random_state.hpp"
#include "train/checks.hpp"
#include "train/quasi_newton.hpp"
#include "train/scaffold.hpp"

namespace dodiff::train {
namespace {

using Rows = std::span<const std::int64_t>;

// Large enough that a message's latency does not matter.
constexpr std::size_t kBucketBytes = std::size_t{16} << 20U;

double share_of(Rows part, Rows whole) { return static_cast<double>(part.size()) / static_cast<double>(whole.size()); }

Variable training_loss(const Task& task, const FitOptions& options) {
  const Graph graph = task.loss.graph();
  const bool was_seeded = graph.contains(kRandomStateName);
  Variable loss = training_mode(task.loss);
  if (!was_seeded && graph.contains(kRandomStateName)) graph.set_seed(options.seed);
  return loss;
}

// The forward pass, the backward pass and the update are one plan.
class LocalLearner : public Learner {
 public:
  LocalLearner(const Task& task, const Dataset& data, const FitOptions& options) : data_(data) {
    const Scaffold scaffold(task.loss.graph());
    const Variable loss = training_loss(task, options);
    const Updates updates = std::get<Optimizer>(options.optimizer).minimize(loss, options.parameters);
    step_ = compile(task.inputs, {loss}, updates, options.compile);
    stored_ = StoredValues(loss.graph());
    if (!running_statistics(loss).empty()) least_rows_ = 2;
  }

  std::optional<double> step(Rows rows) override { return (*step_)(data_.batch(rows))[0].item<double>(); }
  Profile profile(Rows rows) const override { return step_->profile(data_.batch(rows)); }

 private:
  const Dataset& data_;
  std::optional<Function> step_;
};

// Joins `weight` times each value into a few flat buckets, and replaces each value by its piece of its bucket.
Variables pack_buckets(Updates& values, const Variable& weight) {
  Variables buckets;
  for (const DType dtype : {float32, float64}) {
    std::vector<Update*> members;
    Variables pieces;
    std::size_t bytes = 0;
    const auto close_bucket = [&] {
      buckets.push_back(concatenate(pieces) * cast(weight, dtype));
      std::int64_t start = 0;
      for (Update* member : members) {
        const std::int64_t end = start + member->target.shape().element_count().size();
        member->value = reshape(slice(buckets.back(), start, end), member->target.shape());
        start = end;
      }
      members.clear();
      pieces.clear();
      bytes = 0;
    };
    for (Update& update : values) {
      if (working_type(update.target) != dtype) continue;
      members.push_back(&update);
      pieces.push_back(reshape(cast(update.value, dtype), update.target.shape().element_count()));
      bytes += byte_count(pieces.back().type());
      if (bytes >= kBucketBytes) close_bucket();
    }
    if (!members.empty()) close_bucket();
  }
  return buckets;
}

// Each rank differentiates its part of the batch. Gradients and running statistics are summed, each rank's weighted
// by its share of the rows, and then every rank makes the same update.
class ParallelLearner : public Learner {
 public:
  ParallelLearner(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : data_(data), peers_(peers) {
    const Graph graph = task.loss.graph();
    const Scaffold scaffold(graph);
    const Variable loss = training_loss(task, options);
    const Variables parameters = trained_parameters(loss, options.parameters);
    Variables gradients = grad(loss, parameters);
    Updates averaged = running_statistics(loss);
    const std::size_t statistics = averaged.size();
    if (statistics > 0) least_rows_ = 2;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      averaged.push_back({.target = parameters[index], .value = gradients[index]});
    }

    Variables inputs = task.inputs;
    inputs.push_back(graph.placeholder("", float64, {}));
    const Variables buckets = pack_buckets(averaged, inputs.back());
    Variables outputs = buckets;
    outputs.push_back(loss);
    differentiate_ = compile(inputs, outputs, {}, options.compile);
    for (const Variable& bucket : buckets) bucket_types_.push_back(bucket.type());
    draws_ = graph.contains(kRandomStateName) && contains(dependencies({loss}), graph[kRandomStateName]);

    for (std::size_t index = 0; index < parameters.size(); ++index) {
      gradients[index] = cast(averaged[statistics + index].value, parameters[index].dtype());
    }
    Updates updates = std::get<Optimizer>(options.optimizer).apply(parameters, gradients);
    for (const auto& [target, value] : std::span(averaged).first(statistics)) {
      updates.push_back({.target = target, .value = cast(value, target.dtype())});
    }
    update_ = compile(buckets, {}, updates, options.compile);
    stored_ = StoredValues(graph);
  }

  std::optional<double> step(Rows rows) override {
    const Rows part = peers_.part_of(rows, least_rows_);
    std::vector<Tensor> buckets;
    double loss = 0;
    if (part.empty()) {
      for (const TensorType& type : bucket_types_) buckets.push_back(Tensor::zeros(type.dtype, type.shape.sizes()));
      // A checkpoint has one count of runs for all ranks.
      if (draws_) stored_.shift_random_state(0, 1);
    } else {
      buckets = (*differentiate_)(arguments(part, rows));
      loss = buckets.back().item<double>() * share_of(part, rows);
      buckets.pop_back();
    }
    loss = peers_.sum(loss, buckets);
    (*update_)(buckets);
    return loss;
  }

  Profile profile(Rows rows) const override {
    const Rows part = peers_.part_of(rows, least_rows_);
    return part.empty() ? Profile{} : differentiate_->profile(arguments(part, rows));
  }

 private:
  std::vector<Tensor> arguments(Rows part, Rows rows) const {
    std::vector<Tensor> all = data_.batch(part);
    all.push_back(Tensor::scalar(share_of(part, rows)));
    return all;
  }

  const Dataset& data_;
  const Peers& peers_;
  std::optional<Function> differentiate_;
  std::optional<Function> update_;
  std::vector<TensorType> bucket_types_;
  bool draws_ = false;
};

// L-BFGS. Each rank keeps its part of the rows, and runs the same solver on the summed loss and gradient.
class FullBatchLearner : public Learner {
 public:
  FullBatchLearner(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : task_(task), options_(options), peers_(peers) {
    const Sizes all = iota(data.row_count());
    const Rows part = peers.part_of(all);
    share_ = share_of(part, all);
    batch_ = data.batch(part.empty() ? Rows(all).first(1) : part);
    if (batch_.size() != task.inputs.size()) {
      fail("the task has {} inputs, but the data has {} tensors", task.inputs.size(), batch_.size());
    }
    Feeds feeds;
    for (std::size_t index = 0; index < batch_.size(); ++index) feeds.push_back({task.inputs[index], batch_[index]});
    objective_.emplace(task.loss, feeds, options.parameters, options.compile);
    const auto summed = [this](std::span<const double> point, std::span<double> gradient) {
      const double loss = (*objective_)(point, gradient);
      if (peers_.alone()) return loss;
      for (double& element : gradient) element *= share_;
      return peers_.sum(loss * share_, std::vector{Tensor::borrow({std::ssize(gradient)}, gradient.data())});
    };
    solver_.emplace(std::get<LBFGS>(options.optimizer), summed, objective_->point());
    stored_ = StoredValues(task.loss.graph());
  }

  std::optional<double> step(Rows /*rows*/) override {
    if (!solver_->iterate()) return {};
    objective_->set_point(solver_->point());
    return solver_->loss();
  }

  Profile profile(Rows /*rows*/) const override {
    const Scaffold scaffold(task_.loss.graph());
    return compile(task_.inputs, grad(task_.loss, objective_->parameters()), {}, options_.compile).profile(batch_, 3);
  }

  NamedTensors state() const override { return solver_->state(); }
  void restore(const NamedTensors& state) override { solver_->restore(state); }

 private:
  const Task& task_;
  const FitOptions& options_;
  const Peers& peers_;
  double share_ = 1;
  std::vector<Tensor> batch_;
  std::optional<Objective> objective_;
  std::optional<QuasiNewton> solver_;
};

}  // namespace

std::unique_ptr<Learner> make_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                      const Peers& peers) {
  if (std::holds_alternative<LBFGS>(options.optimizer))
    return std::make_unique<FullBatchLearner>(task, data, options, peers);
  if (peers.alone()) return std::make_unique<LocalLearner>(task, data, options);
  return std::make_unique<ParallelLearner>(task, data, options, peers);
}

}  // namespace dodiff::train
