#include "solvers/support/checks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/graph.hpp"

namespace dodiff::solvers {

Variables trained_parameters(const Variables& losses, const Variables& chosen) {
  if (!chosen.empty()) {
    check_parameters(chosen);
    return chosen;
  }
  Variables parameters = dependencies(losses);
  std::erase_if(parameters, [](const Variable& variable) {
    return variable.kind() != VariableKind::parameter || !is_floating(variable.dtype());
  });
  if (parameters.empty()) fail("{} depends on no floating parameter", losses.front());
  return parameters;
}

void check_parameters(const Variables& parameters) {
  if (parameters.empty()) fail("there are no parameters to train");
  std::unordered_set<std::uint32_t> seen;
  for (const Variable& parameter : parameters) {
    if (!parameter.defined()) fail("a parameter is missing");
    if (parameter.kind() != VariableKind::parameter && parameter.kind() != VariableKind::state) {
      fail("{} is a {}, which cannot be trained", parameter, parameter.kind());
    }
    if (!is_floating(parameter.dtype())) fail("{} must have a floating type", parameter);
    if (parameter.graph() != parameters[0].graph()) fail("{} belongs to another graph", parameter);
    if (!seen.insert(parameter.id()).second) fail("{} is listed twice", parameter);
  }
}

void check_gradients_fit(const Variables& parameters, const Variables& gradients) {
  check_parameters(parameters);
  if (parameters.size() != gradients.size()) {
    fail("{} parameters were given {} gradients", parameters.size(), gradients.size());
  }
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Variable& parameter = parameters[index];
    const Variable& gradient = gradients[index];
    if (!gradient.defined()) fail("the gradient of {} is missing", parameter);
    if (gradient.graph() != parameter.graph()) fail("{} belongs to another graph", gradient);
    if ((gradient.dtype() != parameter.dtype() && gradient.dtype() != computing_type(parameter.dtype())) ||
        provably_different(gradient.shape(), parameter.shape())) {
      fail("the gradient {} must have the type and shape of {}", gradient, parameter);
    }
  }
}

void check_loss(const Variable& loss) {
  if (!loss.defined()) fail("there is no loss");
  const Shape shape = loss.shape();
  const auto is_one = [](Dim size) { return size == 1 || size.is_unknown(); };
  if (!is_floating(loss.dtype()) || (shape.has_rank() && !std::ranges::all_of(shape.dims(), is_one))) {
    fail("the loss {} must be one real number; take its mean", loss);
  }
}

double epsilon_of(DType dtype) {
  return dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

}  // namespace dodiff::solvers
