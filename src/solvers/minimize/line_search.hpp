#pragma once

#include <functional>
#include <optional>

namespace dodiff::solvers {

// A function along a line, at one step.
struct LinePoint {
  double step = 0;
  double value = 0;
  double slope = 0;
};

// A step that meets the strong Wolfe conditions, or failing that one that lowers the value enough, or nothing. The
// slope at `start` is negative. The step that is returned is the last at which `function` was called. A value that
// is not finite counts as too high.
std::optional<LinePoint> search_line(const std::function<LinePoint(double step)>& function, const LinePoint& start,
                                     double first_step);

}  // namespace dodiff::solvers
