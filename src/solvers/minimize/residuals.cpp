#include "solvers/minimize/residuals.hpp"

#include <algorithm>
#include <limits>

#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/linalg.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/vmap.hpp"
#include "solvers/support/checks.hpp"

namespace dodiff::solvers {
namespace {

Variables checked_residuals(const Variables& residuals) {
  if (residuals.empty()) fail("there are no residuals");
  for (const Variable& residual : residuals) {
    if (!residual.defined()) fail("a residual is missing");
    if (!is_floating(residual.dtype())) fail("the residuals {} must have a floating type", residual);
  }
  return residuals;
}

double largest_epsilon(const Variables& variables) {
  return epsilon_of(std::ranges::count(variables, float64, &Variable::dtype) == std::ssize(variables) ? float64
                                                                                                      : float32);
}

Variable float64_vector(Variables parts) {
  for (Variable& part : parts) part = cast(reshape(part, {-1}), float64);
  return concatenate(parts);
}

// One batched pass for all the parameters, in the mode that has fewer samples.
Variable flat_jacobian(const Variable& residuals, std::int64_t rows, const Variables& unknowns, std::int64_t columns) {
  const auto row = [&](const Variables& unit) { return Variables{float64_vector(vjp({residuals}, unknowns, unit))}; };
  if (rows < columns) return vmap(row, {eye(residuals.graph(), float64, rows)}).front();
  const auto column = [&](const Variables& unit) {
    Variables tangents = unknowns;
    std::int64_t begin = 0;
    for (Variable& tangent : tangents) {
      const std::int64_t end = begin + tangent.shape().element_count().size();
      tangent = cast(reshape(slice(unit.front(), begin, end), tangent.shape()), tangent.dtype());
      begin = end;
    }
    return jvp({residuals}, unknowns, tangents);
  };
  return vmap(column, {eye(residuals.graph(), float64, columns)}, {.output_axis = 1}).front();
}

// Gives the norm of the residuals, and their number.
Function compile_norm(const FlatProblem& problem, const CompileOptions& options) {
  const auto build = [](const Variables& residuals, const Variables& /*unknowns*/) {
    const Variable all_residuals = float64_vector(residuals);
    return Variables{norm2(all_residuals), element_count(all_residuals)};
  };
  return problem.compile(build, options);
}

// Gives the members of a LinearModel.
Function compile_model(const FlatProblem& problem, const Function& norm, const CompileOptions& options) {
  const std::optional<Results> start = problem.call(norm, flat_values(problem.parameters()));
  if (!start) fail(ErrorKind::numerical, "the parameters are not finite at the start");
  const auto rows = (*start)[1].item<std::int64_t>();
  if (rows == 0 || problem.size() == 0) fail("there are {} residuals and {} unknowns", rows, problem.size());
  const auto build = [&](const Variables& residuals, const Variables& unknowns) {
    const Variable all_residuals = float64_vector(residuals);
    const Variable matrix = flat_jacobian(all_residuals, rows, unknowns, static_cast<std::int64_t>(problem.size()));
    const Variable size = norm2(all_residuals);
    const Variable direction = all_residuals / where(size == 0, 1, size);
    return Variables{matrix, direction, size, norm2(matrix, 0), matmul(direction, matrix)};
  };
  return problem.compile(build, options);
}

Function compile_svd(int threads) {
  const Graph graph;
  const Variable matrix = graph.placeholder("jacobian", float64, {"rows", "columns"});
  const Variable direction = graph.placeholder("direction", float64, {"rows"});
  const Variable scales = graph.placeholder("scales", float64, {"columns"});
  const auto [u, values, axes] = svd(matrix / scales);
  return compile({matrix, direction, scales}, {values, axes, matmul(direction, u)}, {}, {.threads = threads});
}

}  // namespace

Residuals::Residuals(const Variables& residuals, const Feeds& feeds, const Variables& parameters,
                     const CompileOptions& options)
    : problem_(checked_residuals(residuals), feeds, parameters),
      epsilon_(std::max(largest_epsilon(residuals), largest_epsilon(problem_.parameters()))),
      norm_(compile_norm(problem_, options)),
      model_(compile_model(problem_, norm_, options)),
      svd_(compile_svd(options.threads)) {}

double Residuals::norm_at(const Vector& point) const {
  const std::optional<Results> results = problem_.call(norm_, point);
  return results ? (*results)[0].item<double>() : std::numeric_limits<double>::infinity();
}

LinearModel Residuals::model_at(const Vector& point) const {
  const std::optional<Results> results = problem_.call(model_, point);
  if (!results) fail(ErrorKind::numerical, "the parameters cannot hold the point");
  return {.jacobian = (*results)[0],
          .direction = (*results)[1],
          .norm = (*results)[2].item<double>(),
          .column_norms = (*results)[3].to_vector<double>(),
          .slopes = (*results)[4].to_vector<double>()};
}

ScaledSvd Residuals::decompose(const LinearModel& model, const Vector& scales) const {
  const Results results = svd_(model.jacobian, model.direction, Tensor({std::ssize(scales)}, scales));
  return {.values = results[0].to_vector<double>(),
          .axes = results[1].to_vector<double>(),
          .components = results[2].to_vector<double>()};
}

}  // namespace dodiff::solvers
