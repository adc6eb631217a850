#pragma once

#include <deque>
#include <vector>

#include "dodiff/io.hpp"
#include "dodiff/lbfgs.hpp"
#include "solvers/minimize/search.hpp"

namespace dodiff::solvers {

// L-BFGS, an iteration at a time.
class QuasiNewton {
 public:
  QuasiNewton(const LBFGS& settings, FlatFunction function, std::vector<double> point);

  // Moves to a lower point, or returns false if it can go no further. If it throws, the point stays as it was.
  bool iterate();
  // Whether the gradient is within the tolerance, or iterate found none lower because this is a minimum to rounding.
  bool has_converged() const;

  const std::vector<double>& point() const { return point_; }
  // At the point, once iterate has been called.
  double loss() const { return loss_; }
  std::int64_t evaluations() const { return evaluations_; }

  // All that the next iteration depends on.
  NamedTensors state() const;
  void restore(const NamedTensors& state);

 private:
  // A past step, the change in the gradient over it, and their dot product.
  struct Pair {
    Vector step;
    Vector change;
    double curvature;
  };

  double evaluate(const Vector& point, Vector& gradient);
  Vector direction() const;
  bool search();
  void remember(Vector step, Vector change);

  LBFGS settings_;
  FlatFunction function_;
  Vector point_;
  Vector gradient_;  // empty before the first evaluation
  double loss_ = 0;
  bool rests_at_minimum_ = false;
  std::deque<Pair> pairs_;
  std::int64_t evaluations_ = 0;
};

}  // namespace dodiff::solvers
