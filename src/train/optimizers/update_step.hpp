#pragma once

#include <functional>
#include <string>

#include "dodiff/compile.hpp"
#include "dodiff/schedules.hpp"
#include "train/optimizers/optimizer_state.hpp"

// What all update rules share: checks, state, the rate, the count of steps, weight decay and master weights.
namespace dodiff::train {

class Step;

// One parameter's part of an update. Its variables have the working type.
struct Slot {
  Variable parameter;
  Variable value;  // after weight decay
  Variable gradient;
  Step* step;

  Variable state(const std::string& role, double initial = 0) const;
  // Makes `next` the update of a state, and returns it.
  Variable set(const Variable& target, const Variable& next) const;
  // The next value of a moving average of x.
  Variable average(const std::string& role, double decay, const Variable& x) const;
  Variable narrow(const Variable& scalar) const;
};

// The update of parameters that share their count of steps. Scalars are float64.
class Step {
 public:
  struct Call;
  Step(Call& call, const OptimizerState::Group& group);

  const Variable& rate() const { return rate_; }
  // Returns the step's number, counted from 1.
  const Variable& number();
  // 1 - decay^number, without cancellation.
  Variable correction(double decay);
  // The product of `factor` over all steps so far, this one included.
  Variable product(const std::string& role, const Variable& factor);

  // `rule` gives a parameter's next value.
  void update(const std::function<Variable(const Slot&)>& rule);

 private:
  friend struct Slot;
  // Several groups may share the target, and the first of them updates it.
  void update_shared(const Variable& target, const Variable& next);

  Call& call_;
  const OptimizerState::Group& group_;
  Graph graph_;
  Variable number_;
  Variable rate_;
};

// Calls `rule` for each group of parameters. `kind` names the state. If anything throws, the graph is left as it was.
Updates update_parameters(const std::string& kind, const Variables& parameters, const Variables& gradients,
                          const Rate& lr, double weight_decay, const std::function<void(Step&)>& rule);

}  // namespace dodiff::train
