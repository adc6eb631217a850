#include "train/learners/full_batch_learner.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/grad.hpp"
#include "graph/scaffold.hpp"
#include "solvers/minimize/quasi_newton.hpp"
#include "solvers/support/checks.hpp"
#include "train/learners/shared_loss.hpp"
#include "train/loss/loss_parts.hpp"

namespace dodiff::train {
namespace {

class FullBatchLearner : public Learner {
 public:
  FullBatchLearner(const Task& task, const Dataset& data, const FitOptions& options, const Peers& peers)
      : Learner(task.loss.graph()), task_(task), options_(options), peers_(peers) {
    const Sizes all = iota(data.row_count());
    const Rows part = peers.part_of(all);
    own_rows_ = part.size();
    batch_ = data.batch(part.empty() ? Rows(all).first(1) : part);
    if (batch_.size() != task.inputs.size()) {
      fail("the task has {} inputs, but the data has {} tensors", task.inputs.size(), batch_.size());
    }
    Feeds feeds;
    for (std::size_t index = 0; index < batch_.size(); ++index) feeds.push_back({task.inputs[index], batch_[index]});
    const Variables parameters = solvers::trained_parameters({task.loss}, options.parameters);
    for (const Variable& parameter : parameters) updated_.insert(parameter.name());
    if (peers.alone()) {
      objective_.emplace(task.loss, feeds, parameters, options.compile);
    } else {
      share_loss(std::move(feeds), parameters);
    }
    const auto function = [this](std::span<const double> point, std::span<double> gradient) {
      return peers_.alone() ? (*objective_)(point, gradient) : on_all_ranks(point, gradient);
    };
    solver_.emplace(std::get<LBFGS>(options.optimizer), function, objective_->point());
    stored_ = model_;
  }

  std::optional<StepResult> step(Rows /*rows*/, Window /*window*/) override {
    const bool has_moved = solver_->iterate();
    if (has_moved || !peers_.alone()) objective_->set_point(solver_->point());
    return has_moved ? std::optional(StepResult{.loss = solver_->loss()}) : std::nullopt;
  }

  bool has_converged() const override { return solver_->has_converged(); }

  Profile profile(Rows /*rows*/) const override {
    const Scaffold scaffold(task_.loss.graph());
    return compile(task_.inputs, grad(task_.loss, objective_->parameters()), {}, options_.compile).profile(batch_, 3);
  }

  NamedTensors state() const override { return solver_->state(); }
  void restore(const NamedTensors& state) override { solver_->restore(state); }

 private:
  void share_loss(Feeds feeds, const Variables& parameters) {
    const Scaffold scaffold(task_.loss.graph());
    LossParts parts = split_loss(task_.inputs, task_.loss);
    shared_.emplace(std::move(parts.formula), parts.outputs, peers_);
    measure_ = compile(task_.inputs, parts.outputs, {}, options_.compile);
    for (const Variable& slope : shared_->slopes()) {
      feeds.push_back({slope, slopes_.emplace_back(Tensor::zeros(float64, slope.shape().sizes()))});
    }
    objective_.emplace(shared_->own_share(), feeds, parameters, options_.compile);
  }

  // A point at which any rank's rows allow no result has an infinite loss on all, so that all back off together.
  double on_all_ranks(std::span<const double> point, std::span<double> gradient) {
    const auto failures = [&](const auto& action) -> double {
      try {
        if (own_rows_ > 0) action();
        return 0;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::numerical) throw;
        return 1;
      }
    };
    std::ranges::fill(gradient, 0);
    objective_->set_point(point);
    std::vector<Tensor> outputs;
    const SameDraws same_draws(task_.loss.graph());
    if (peers_.sum(failures([&] { outputs = (*measure_)(batch_); })) > 0) return INFINITY;
    const std::vector<Tally> tallies = shared_->exchange(outputs, own_rows_);
    auto fed = slopes_.begin();
    for (const Tensor& slope : shared_->slopes_for(tallies))
      std::ranges::copy(slope.values<double>(), fed++->data<double>());
    const double failed = failures([&] { (*objective_)(point, gradient); });
    if (peers_.sum(failed, std::vector{Tensor::borrow({std::ssize(gradient)}, gradient.data())}) > 0) return INFINITY;
    return shared_->formula().loss(shared_->formula().total(tallies));
  }

  const Task& task_;
  const FitOptions& options_;
  const Peers& peers_;
  std::size_t own_rows_ = 0;
  std::vector<Tensor> batch_;
  std::optional<Objective> objective_;
  std::optional<solvers::QuasiNewton> solver_;
  // Only with several ranks. The objective reads these slopes.
  std::optional<SharedLoss> shared_;
  std::optional<Function> measure_;
  std::vector<Tensor> slopes_;
};

}  // namespace

std::unique_ptr<Learner> make_full_batch_learner(const Task& task, const Dataset& data, const FitOptions& options,
                                                 const Peers& peers) {
  return std::make_unique<FullBatchLearner>(task, data, options, peers);
}

}  // namespace dodiff::train
