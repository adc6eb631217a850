#include <limits>
#include <optional>

#include "base/elements.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/lbfgs.hpp"
#include "solvers/minimize/flat_problem.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff {

struct Objective::Implementation {
  solvers::FlatProblem problem;
  // Gives the loss and the gradients.
  Function function;
};

Objective::Objective(const Variable& loss, const Feeds& feeds, const Variables& parameters,
                     const CompileOptions& options) {
  solvers::check_loss(loss);
  solvers::FlatProblem problem({loss}, feeds, parameters);
  const auto with_gradients = [](const Variables& losses, const Variables& unknowns) {
    Variables outputs = grad(losses.front(), unknowns);
    outputs.insert(outputs.begin(), losses.front());
    return outputs;
  };
  Function function = problem.compile(with_gradients, options);
  implementation_ = std::make_shared<Implementation>(Implementation{std::move(problem), std::move(function)});
}

const Variables& Objective::parameters() const { return implementation_->problem.parameters(); }

std::size_t Objective::element_count() const { return implementation_->problem.size(); }

std::vector<double> Objective::point() const { return solvers::flat_values(parameters()); }

void Objective::set_point(std::span<const double> point) const {
  implementation_->problem.require_size("point", point.size());
  solvers::set_flat_values(parameters(), point);
}

double Objective::operator()(std::span<const double> point, std::span<double> gradient) const {
  implementation_->problem.require_size("gradient", gradient.size());
  const std::optional<Results> results = implementation_->problem.call(implementation_->function, point);
  if (!results) return std::numeric_limits<double>::infinity();
  for (std::size_t index = 1; index < results->size(); ++index) {
    const Tensor& part = (*results)[index];
    convert_elements(part.dtype(), part.bytes(), float64, gradient.data(), part.element_count());
    gradient = gradient.subspan(part.element_count());
  }
  return (*results)[0].item<double>();
}

}  // namespace dodiff
