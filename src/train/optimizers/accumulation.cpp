#include "train/optimizers/accumulation.hpp"

#include <utility>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "train/optimizers/optimizer_state.hpp"

namespace dodiff::train {
namespace {

thread_local WindowControl* current_control = nullptr;

}  // namespace

WindowControl::WindowControl(const Graph& graph, Variable weight)
    : graph_(graph),
      weight_(weight.defined() ? std::move(weight) : graph.constant(Tensor::scalar(1.0))),
      counts_(graph.placeholder("", boolean, {})),
      closes_(graph.placeholder("", boolean, {})),
      outer_(std::exchange(current_control, this)) {}

WindowControl::~WindowControl() { current_control = outer_; }

Variables WindowControl::inputs() const { return sums_.empty() ? Variables() : Variables{counts_, closes_}; }

Variable accumulate_gradients(std::int64_t calls, const Variables& parameters, Variables& gradients, Updates& updates) {
  const Graph graph = parameters[0].graph();
  WindowControl* const control =
      current_control != nullptr && current_control->graph_ == graph ? current_control : nullptr;
  OptimizerState state("accumulate", parameters, OptimizerState::Reuse::same_parameters);
  const OptimizerState::Group& group = state.groups().front();
  const NameScope scope(graph, group.scope);
  const Variable count = state.shared(group, "calls", Tensor::scalar<std::int64_t>(0));
  Variable due = count + 1 >= calls;
  Variable restarts = due;
  const auto carry = [&](const Variable& target, const Variable& next) {
    updates.push_back({.target = target, .value = where(restarts, 0, next)});
    return next;
  };

  // Weights are relative to the window's first that is not 0. So calls of equal weight have weight 1 exactly, and the
  // two further states are 0 for any window of such calls.
  Variable weight;
  Variable divisor = graph.constant(Tensor::scalar(static_cast<double>(calls)));
  if (control != nullptr) {
    restarts = logical_or(due, control->closes_);
    const Variable own = where(control->counts_, control->weight_, 0);
    const Variable first = state.shared(group, "first_weight", Tensor::scalar(0.0));
    const Variable extra = state.shared(group, "extra_weight", Tensor::scalar(0.0));
    weight = where(equal(own, 0), 0, own / carry(first, where(equal(first, 0), own, first)));
    const Variable total = cast(count + 1, float64) + carry(extra, extra + (weight - 1));
    due = logical_and(restarts, logical_or(control->counts_, not_equal(total, 0)));
    divisor = where(equal(total, 0), 1, total);
  }
  carry(count, count + 1);
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    Variable& gradient = gradients[index];
    const DType dtype = gradient.dtype();
    const Variable last = state.own(group, parameters[index], "sum",
                                    [&] { return Tensor::zeros(dtype, parameters[index].shape().sizes()); });
    const Variable total = carry(last, last + (control != nullptr ? chain(gradient, cast(weight, dtype)) : gradient));
    if (control != nullptr) control->sums_.emplace_back(parameters[index], last);
    gradient = total / cast(divisor, dtype);
  }
  return due;
}

}  // namespace dodiff::train
