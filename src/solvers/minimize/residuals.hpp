#pragma once

#include <optional>

#include "solvers/minimize/flat_problem.hpp"
#include "solvers/minimize/search.hpp"

namespace dodiff::solvers {

// The residuals r and their Jacobian J at one point.
struct LinearModel {
  // J, and r over its norm.
  Tensor jacobian;
  Tensor direction;
  double norm = 0;
  // The norms of J's columns, and their products with `direction`.
  Vector column_norms;
  Vector slopes;
};

// The singular value decomposition U diag(values) V^T of a Jacobian whose columns have been divided by scales.
struct ScaledSvd {
  // In descending order.
  Vector values;
  // V^T, row by row.
  Vector axes;
  // U^T times the direction of the residuals.
  Vector components;
};

// The compiled functions of a least-squares problem.
class Residuals {
 public:
  Residuals(const Variables& residuals, const Feeds& feeds, const Variables& parameters, const CompileOptions& options);

  const Variables& parameters() const { return problem_.parameters(); }
  // The epsilon of the narrowest type among the residuals and the parameters.
  double epsilon() const { return epsilon_; }

  double norm_at(const Vector& point) const;
  // The norm at this point must be finite.
  LinearModel model_at(const Vector& point) const;
  ScaledSvd decompose(const LinearModel& model, const Vector& scales) const;

 private:
  FlatProblem problem_;
  double epsilon_;
  Function norm_;
  Function model_;
  Function svd_;
};

}  // namespace dodiff::solvers
