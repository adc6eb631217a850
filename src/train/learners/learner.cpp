#include "train/learners/learner.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "graph/scaffold.hpp"
#include "graph/traversal.hpp"
#include "ops/support/lists.hpp"
#include "solvers/support/checks.hpp"
#include "train/learners/shared_loss.hpp"
#include "train/loss/loss_parts.hpp"
#include "train/optimizers/accumulation.hpp"
#include "train/optimizers/master_weights.hpp"
#include "transforms/modes.hpp"

namespace dodiff::train {
namespace {

// Large enough that a message's latency does not matter.
constexpr std::size_t kBucketBytes = std::size_t{16} << 20U;

// The base class of the learners that apply an optimiser's updates after each batch.
class BatchLearner : public Learner {
 protected:
  BatchLearner(const Task& task, const Dataset& data) : Learner(task.loss.graph()), data_(data) {}

  // The outputs and updates in training mode. The updates of running statistics come last.
  TrainingStep in_training(const Variables& inputs, const Variables& outputs, const Updates& updates) {
    TrainingStep step = as_training_step(inputs, outputs, updates).value_or(TrainingStep{outputs, updates});
    if (step.updates.size() > updates.size()) least_rows_ = 2;
    return step;
  }

  // Notes what the step changes, and returns StepResult::checksum.
  Variable note_updates(const Updates& updates, const WindowControl& window) {
    const Graph graph = updates[0].target.graph();
    stored_ = StoredValues(graph);
    std::set<std::string> checked;
    for (const auto& [name, value] : model_.read()) checked.insert(name);
    for (const auto& [parameter, sum] : window.sums()) {
      accumulated_.push_back(parameter.name());
      checked.insert(sum.name());
    }
    Variable checksum = graph.constant(Tensor::scalar(0.0));
    for (const auto& [target, value] : updates) {
      updated_.insert(target.name());
      if (!checked.contains(target.name()) || !is_floating(target.dtype())) continue;
      checksum = checksum + cast(sum(cast(value, computing_type(target.dtype()))), float64);
    }
    return checksum;
  }

  // The values of WindowControl::inputs.
  void add_window_arguments(Window window, std::vector<Tensor>& arguments) const {
    if (accumulated_.empty()) return;
    arguments.push_back(window == Window::only_ends ? no_ : yes_);
    arguments.push_back(window == Window::continues ? no_ : yes_);
  }

  std::vector<Tensor> batch_of(Rows rows) const { return data_.batch(rows, epoch_, epoch_seed_); }

 private:
  const Dataset& data_;
  Tensor no_ = Tensor::scalar(false);
  Tensor yes_ = Tensor::scalar(true);
};

// The forward pass, the backward pass and the update are one plan.
class LocalLearner : public BatchLearner {
 public:
  LocalLearner(const Task& task, const Dataset& data, const FitOptions& options) : BatchLearner(task, data) {
    const Graph graph = task.loss.graph();
    const Scaffold scaffold(graph);
    LossParts parts = split_loss(task.inputs, task.loss);
    const WindowControl window(graph, parts.batch_weight);
    const Updates updates = std::get<Optimizer>(options.optimizer).minimize(parts.loss, options.parameters);
    const Variables inputs = ops::chained(task.inputs, window.inputs());
    TrainingStep step = in_training(inputs, ops::chained(parts.outputs, {parts.value}), updates);
    step.outputs.push_back(note_updates(step.updates, window));
    step_ = compile(inputs, step.outputs, step.updates, options.compile);
    formula_ = std::move(parts.formula);
  }

  std::optional<StepResult> step(Rows rows, Window window) override {
    const Results results = (*step_)(arguments(rows, window));
    formula_->measure({results.begin(), results.end()}, rows.size(), tally_);
    const auto loss = results[results.size() - 2].item<double>();
    return StepResult{.loss = std::isnan(loss) ? excused(loss) : loss,
                      .checksum = results[results.size() - 1].item<double>()};
  }

  Profile profile(Rows rows) const override { return step_->profile(arguments(rows, Window::continues)); }
  const LossFormula* formula() const override { return &*formula_; }

 private:
  std::vector<Tensor> arguments(Rows rows, Window window) const {
    std::vector<Tensor> all = batch_of(rows);
    add_window_arguments(window, all);
    return all;
  }

  // Returns the lenient loss of the last batch if its loss is NaN only because no row counts, and otherwise `loss`.
  double excused(double loss) const {
    return std::isnan(formula_->loss(tally_)) ? formula_->lenient_loss(tally_) : loss;
  }

  std::optional<LossFormula> formula_;
  std::optional<Function> step_;
};

// Joins the values into a few flat buckets, and replaces each value by its piece of its bucket.
Variables pack_buckets(std::span<Update> values) {
  Variables buckets;
  for (const DType dtype : {float32, float64}) {
    std::vector<Update*> members;
    Variables pieces;
    std::size_t bytes = 0;
    const auto close_bucket = [&] {
      buckets.push_back(concatenate(pieces));
      std::int64_t start = 0;
      for (Update* member : members) {
        const std::int64_t end = start + member->target.shape().element_count().size();
        member->value = cast(reshape(slice(buckets.back(), start, end), member->target.shape()), member->value.dtype());
        start = end;
      }
      members.clear();
      pieces.clear();
      bytes = 0;
    };
    for (Update& update : values) {
      if (computing_type(update.target.dtype()) != dtype) continue;
      members.push_back(&update);
      pieces.push_back(reshape(cast(update.value, dtype), update.target.shape().element_count()));
      bytes += byte_count(pieces.back().type());
      if (bytes >= kBucketBytes) close_bucket();
    }
    if (!members.empty()) close_bucket();
  }
  return buckets;
}

// An optimiser that reads its gradients from buckets.
struct ThroughBuckets {
  const Optimizer* optimizer;
  Variables* buckets;

  Updates apply(const Variables& parameters, Variables gradients) const {
    Updates packed;
    for (std::size_t index = 0; index < parameters.size(); ++index)
      packed.push_back({parameters[index], working_gradient(parameters[index], gradients[index])});
    *buckets = pack_buckets(packed);
    std::ranges::transform(packed, gradients.begin(), &Update::value);
    return optimizer->apply(parameters, gradients);
  }
};

// Each rank differentiates its share of the loss. The gradients are summed, the running statistics are averaged by
// rows, and then every rank makes the same update.
class ParallelLearner : public BatchLearner {
 public:
  ParallelLearner(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : BatchLearner(task, data), peers_(peers) {
    const Graph graph = task.loss.graph();
    const Scaffold scaffold(graph);
    LossParts parts = split_loss(task.inputs, task.loss);
    loss_.emplace(std::move(parts.formula), parts.outputs, peers);
    const Variable share = graph.placeholder("", float64, {});
    const Variable batch_weight = graph.placeholder("", float64, {});
    const WindowControl window(graph, batch_weight);
    Variables buckets;
    const Optimizer optimizer(ThroughBuckets{&std::get<Optimizer>(options.optimizer), &buckets});
    Updates updates =
        optimizer.minimize(loss_->own_share(), solvers::trained_parameters({task.loss}, options.parameters));
    // A bucket is gone if it holds only the gradients of frozen parameters.
    Variables values;
    for (const Update& update : updates) values.push_back(update.value);
    const Variables read = dependencies(values);
    std::erase_if(buckets, [&](const Variable& bucket) { return !contains(read, bucket); });

    // The outputs are the loss's parts, the batch's weight and the buckets.
    part_count_ = parts.outputs.size();
    const Variables inputs = ops::chained(ops::chained(task.inputs, loss_->slopes()), {share});
    const Variable own_weight = parts.batch_weight.defined() ? parts.batch_weight : share;
    TrainingStep step = in_training(inputs, ops::chained(ops::chained(parts.outputs, {own_weight}), buckets), updates);
    const std::span<Update> statistics = std::span(step.updates).subspan(updates.size());
    for (const Variable& bucket : pack_buckets(statistics)) {
      buckets.push_back(bucket);
      step.outputs.push_back(bucket * cast(share, bucket.dtype()));
    }
    updates.insert(updates.end(), statistics.begin(), statistics.end());
    for (const Variable& bucket : buckets) bucket_types_.push_back(bucket.type());

    differentiate_ = compile(inputs, step.outputs, {}, options.compile);
    draws_ = graph.contains(kRandomStateName) && contains(dependencies(step.outputs), graph[kRandomStateName]);
    step.outputs.resize(part_count_);
    measure_ = compile(task.inputs, loss_->needed_of(step.outputs), {}, options.compile);
    update_ = compile(ops::chained(ops::chained(buckets, {batch_weight}), window.inputs()),
                      {note_updates(updates, window)}, updates, options.compile);
  }

  std::optional<StepResult> step(Rows rows, Window window) override {
    const Rows part = peers_.part_of(rows, least_rows_);
    const RandomWords words = stored_.random_words();
    std::vector<Tensor> batch;
    std::vector<Tensor> results;
    if (!part.empty()) {
      batch = batch_of(part);
      results = (*measure_)(batch);
      stored_.set_random_words(words);
    }
    slopes_ = loss_->slopes_for(loss_->exchange(results, part.size()));

    std::vector<Tensor> summed;
    if (part.empty()) {
      for (const TensorType& type : bucket_types_) summed.push_back(Tensor::zeros(type.dtype, type.shape.sizes()));
    } else {
      results = (*differentiate_)(arguments(std::move(batch), part, rows));
      summed.assign(results.end() - std::ssize(bucket_types_), results.end());
    }
    // A checkpoint has one count of runs for all ranks, also for those with no rows.
    if (draws_) stored_.set_random_words({.seed = words.seed, .runs = words.runs + 1});
    tally_ = formula()->total(loss_->exchange(results, part.size()));
    const double weight = peers_.sum(part.empty() ? 0 : results[part_count_].item<double>(), summed);
    summed.push_back(Tensor::scalar(weight));
    add_window_arguments(window, summed);
    return StepResult{.loss = formula()->lenient_loss(tally_), .checksum = (*update_)(summed)[0].item<double>()};
  }

  Profile profile(Rows rows) const override {
    const Rows part = peers_.part_of(rows, least_rows_);
    const bool has_slopes = slopes_.size() == loss_->slopes().size();
    return part.empty() || !has_slopes ? Profile{} : differentiate_->profile(arguments(batch_of(part), part, rows));
  }

  const LossFormula* formula() const override { return &loss_->formula(); }

 private:
  std::vector<Tensor> arguments(std::vector<Tensor> batch, Rows part, Rows rows) const {
    batch.insert(batch.end(), slopes_.begin(), slopes_.end());
    batch.push_back(Tensor::scalar(static_cast<double>(part.size()) / static_cast<double>(rows.size())));
    return batch;
  }

  const Peers& peers_;
  std::optional<SharedLoss> loss_;
  std::optional<Function> measure_;
  std::optional<Function> differentiate_;
  std::optional<Function> update_;
  std::size_t part_count_ = 0;
  std::vector<TensorType> bucket_types_;
  bool draws_ = false;
  // The slopes of the last step.
  std::vector<Tensor> slopes_;
};

}  // namespace

void Learner::close_window(Rows rows) {
  if (accumulated_.empty()) return;
  NamedTensors values = model_.read();
  step(rows, Window::only_ends);
  const NamedTensors stepped = model_.read();
  for (const std::string& name : accumulated_) values.at(name) = stepped.at(name);
  model_.write(values);
}

std::unique_ptr<Learner> make_minibatch_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                                const Peers& peers) {
  if (peers.alone()) return std::make_unique<LocalLearner>(task, data, options);
  return std::make_unique<ParallelLearner>(task, data, options, peers);
}

}  // namespace dodiff::train
