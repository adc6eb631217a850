// From a loss to updates, for every optimiser.
#include <algorithm>

#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/optimizers.hpp"
#include "graph/inference.hpp"
#include "ops/support/half_precision.hpp"
#include "solvers/support/checks.hpp"
#include "train/optimizers/master_weights.hpp"
#include "train/optimizers/optimizer_call.hpp"

namespace dodiff {

Updates Optimizer::apply(const Variables& parameters, const Variables& gradients) const {
  solvers::check_gradients_fit(parameters, gradients);
  Variables trained = parameters;
  Variables present = gradients;
  train::drop_absent_gradients(trained, present);
  return train::optimizer_call(trained[0].graph(), [&] {
    const auto first_new = static_cast<Id>(Access::graph_of(trained[0]).variables.size());
    std::ranges::transform(trained, present, present.begin(), train::rounded_gradient);
    return train::with_master_weights(apply_(trained, present), first_new);
  });
}

Updates Optimizer::minimize(const Variable& loss, const Variables& parameters) const try {
  const Variables trained = solvers::trained_parameters({loss}, parameters);
  return train::optimizer_call(loss.graph(), [&] {
    // float16 cannot hold a very small or a very large gradient.
    Variables gradients = grad(loss, trained);
    std::ranges::transform(gradients, gradients.begin(), ops::unrounded);
    return apply(trained, gradients);
  });
} catch (const Error&) {
  rethrow_within("minimize");
}

}  // namespace dodiff
