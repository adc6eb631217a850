#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "dodiff/lbfgs.hpp"

// What L-BFGS and Levenberg-Marquardt share.
namespace dodiff::solvers {

using Vector = std::vector<double>;

double dot(std::span<const double> a, std::span<const double> b);
void add_scaled(std::span<double> target, double factor, std::span<const double> x);

// NaN where the computation has no value, as where a factorisation fails.
double value_or_nan(const std::function<double()>& compute);

// Tells a minimum from the other points at which no step lowers the loss: the edge of its domain, a kink, a wrong
// gradient, or a large constant that rounds its changes away.
bool is_at_minimum(const FlatFunction& function, const Vector& point, double loss, const Vector& gradient);

// The loss after half-precision parameters have rounded a search's answer.
struct Rounded {
  double loss = 0;
  // False if the rounded answer was worse than the start, to which the parameters have then gone back.
  bool is_kept = false;
};

// Runs `search` on the parameters' values. It must keep its best point in its argument, which the parameters receive
// even if it throws. The result is empty unless a parameter has half precision.
std::optional<Rounded> search_and_store(const Variables& parameters, const std::function<void(Vector& point)>& search,
                                        const std::function<double(const Vector& point)>& loss);

}  // namespace dodiff::solvers
