#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_set>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/grad.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "transforms/copier.hpp"
#include "transforms/differentiator.hpp"

namespace dodiff {
namespace {

using Tensors = std::vector<Tensor>;

double relative_error(double analytic, double numeric) {
  const double error = std::abs(analytic - numeric) / std::max({1.0, std::abs(analytic), std::abs(numeric)});
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

// The slopes on either side of a point.
struct Slopes {
  double below;
  double above;
  double central() const { return (below + above) / 2; }
  double gap() const { return std::abs(above - below); }
};

// The sum of cotangent times y over some ys, as a function of one element at a time.
class Objective {
 public:
  Objective(Variables ys, const Feeds& feeds, std::uint64_t& seed)
      : ys_(std::move(ys)), feeds_(feeds), at_point_(eval(ys_, feeds)) {
    for (const Tensor& y : at_point_) cotangents_.push_back(Tensor::uniform(float64, y.shape(), seed++, 0.5, 1.5));
  }

  Variables gradients(const Variables& xs) const {
    Variables cotangents;
    for (const Tensor& cotangent : cotangents_) cotangents.push_back(ys_.front().graph().constant(cotangent));
    return vjp(ys_, xs, cotangents);
  }

  Slopes slopes(const Feed& point, std::int64_t element, double relative_step) const {
    const double at = point.value.data<double>()[element];
    const double step = relative_step * std::max(1.0, std::abs(at));
    return {.below = slope_to(point, element, at - step), .above = slope_to(point, element, at + step)};
  }

 private:
  // Differences are taken element by element, so that large values elsewhere do not round them away.
  double slope_to(const Feed& point, std::int64_t element, double to) const {
    Feeds feeds = feeds_;
    std::erase_if(feeds, [&](const Feed& feed) { return feed.variable.is_same(point.variable); });
    feeds.push_back({.variable = point.variable, .value = point.value.clone()});
    const double from = std::exchange(feeds.back().value.data<double>()[element], to);
    Tensors moved;
    try {
      moved = eval(ys_, feeds);
    } catch (const Error& error) {
      // The step left the domain of a factorisation.
      if (error.kind() != ErrorKind::numerical) throw;
      return std::numeric_limits<double>::quiet_NaN();
    }
    double rise = 0;
    for (std::size_t y = 0; y < moved.size(); ++y) {
      if (moved[y].shape() != at_point_[y].shape()) return std::numeric_limits<double>::quiet_NaN();
      const Elements<double> after = moved[y].values<double>();
      const double* before = at_point_[y].data<double>();
      const double* cotangent = cotangents_[y].data<double>();
      for (std::size_t i = 0; i < after.size(); ++i) {
        if (after[i] != before[i]) rise += cotangent[i] * (after[i] - before[i]);
      }
    }
    return rise / (to - from);
  }

  Variables ys_;
  const Feeds& feeds_;
  Tensors at_point_;
  Tensors cotangents_;
};

// The difference quotient to hold against `analytic`, or none at a kink or where the objective is not finite.
std::optional<double> numeric_slope(const Objective& objective, const Feed& point, std::int64_t element,
                                    double analytic, const GradientCheckOptions& options) {
  const auto agrees = [&](const Slopes& slopes) {
    return relative_error(analytic, slopes.central()) <= options.tolerance;
  };
  const Slopes usual = objective.slopes(point, element, options.step);
  if (agrees(usual)) return usual.central();
  if (!std::isfinite(usual.central())) return {};
  // A shorter step stops before a kink that is near, and a longer one rises above the rounding of large values.
  const Slopes shorter = objective.slopes(point, element, options.step / 16);
  if (agrees(shorter)) return shorter.central();
  const Slopes longer = objective.slopes(point, element, options.step * 64);
  if (agrees(longer)) return longer.central();
  // Where the function is smooth, the gap between the two sides shrinks with the step.
  const double miss = std::abs(analytic - usual.central());
  if (usual.gap() > miss / 2 && (shorter.gap() > usual.gap() / 4 || shorter.gap() < usual.gap() / 64)) return {};
  return usual.central();
}

Sizes elements_to_try(std::int64_t count, std::int64_t most, std::uint64_t seed) {
  if (count <= most) return iota(count);
  Sizes elements = Tensor::uniform(float64, {most}, seed, 0, static_cast<double>(count)).to_vector<std::int64_t>();
  std::unordered_set<std::int64_t> taken;
  for (std::int64_t& element : elements) {
    while (!taken.insert(element).second) element = (element + 1) % count;
  }
  return elements;
}

void validate(const GradientCheckOptions& options) {
  if (options.order < 1) fail("check_gradients: the order must be at least 1, not {}", options.order);
  if (options.max_elements < 1) fail("check_gradients: max_elements must be at least 1, not {}", options.max_elements);
  for (const double number : {options.step, options.tolerance}) {
    if (!std::isfinite(number) || number <= 0) {
      fail("check_gradients: the step and the tolerance must be positive, not {}", number);
    }
  }
}

// The part of a graph under test, in float64 and with its random draws held still.
struct Subject {
  Subject(const Variable& original_y, const Variables& original_xs, const Feeds& original_feeds) {
    GraphData& source = Access::graph_of(original_y);
    const Graph graph;
    Copier copier(source, Access::data(graph), float64);
    for (const auto& [variable, value] : original_feeds) {
      const Variable copy = copier.cut_at(ids_in(source, {variable}).front());
      feeds.push_back({.variable = copy, .value = is_floating(value.dtype()) ? value.cast(float64) : value});
    }
    y = copier.copy(ids_in(source, {original_y})).front();
    xs = copier.copy(ids_in(source, original_xs));
    if (graph.contains(kRandomStateName) && graph[kRandomStateName].kind() == VariableKind::state) {
      feeds.push_back({.variable = graph[kRandomStateName], .value = graph[kRandomStateName].value()});
    }
  }

  Variable y;
  Variables xs;
  Feeds feeds;
};

}  // namespace

GradientCheck check_gradients(const Variable& y, const Variables& xs, const Feeds& feeds,
                              const GradientCheckOptions& options) {
  validate(options);
  require_differentiable("check_gradients", Access::graph_of(y), {y});
  require_differentiable("check_gradients", Access::graph_of(y), xs);
  if (xs.empty()) return {.inconclusive = true};
  GradientCheck worst{.passed = true};
  std::optional<GradientCheck> gap;  // the first variable of which nothing was compared
  const Subject subject(y, xs, feeds);
  const Tensors points = eval(subject.xs, subject.feeds);
  std::uint64_t seed = options.seed;
  Variables ys{subject.y};
  for (int order = 1; order <= options.order && worst.passed && !gap; ++order) {
    const Objective objective(ys, subject.feeds, seed);
    ys = objective.gradients(subject.xs);
    const Tensors gradients = eval(ys, subject.feeds);
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const Feed point{.variable = subject.xs[i], .value = points[i]};
      const std::int64_t checked_before = worst.checked;
      for (const std::int64_t element : elements_to_try(points[i].element_count(), options.max_elements, seed++)) {
        const double analytic = gradients[i].data<double>()[element];
        const std::optional<double> numeric = numeric_slope(objective, point, element, analytic, options);
        ++(numeric ? worst.checked : worst.skipped);
        if (!numeric || (worst.checked > 1 && relative_error(analytic, *numeric) <= worst.error)) continue;
        worst.error = relative_error(analytic, *numeric);
        worst.passed = worst.error <= options.tolerance;
        worst.variable = xs[i].name();
        worst.element = element;
        worst.order = order;
        worst.analytic = analytic;
        worst.numeric = *numeric;
      }
      if (!gap && worst.checked == checked_before && points[i].element_count() > 0) {
        gap = {.variable = xs[i].name(), .order = order};
      }
    }
  }
  if (!worst.passed || (!gap && worst.checked > 0)) return worst;
  GradientCheck result = gap.value_or(GradientCheck());
  result.inconclusive = true;
  result.checked = worst.checked;
  result.skipped = worst.skipped;
  return result;
}

std::string to_string(const GradientCheck& check) {
  const std::string counts = message("{} elements checked, {} skipped", check.checked, check.skipped);
  if (check.passed) return message("passed: {}, largest error {}", counts, static_cast<float>(check.error));
  if (check.inconclusive && check.variable.empty()) return "failed: there is no element to compare";
  if (check.inconclusive) {
    return message(
        "failed: no derivative of order {} by \"{}\" could be compared, as the result is not finite or not smooth "
        "there ({})",
        check.order, check.variable, counts);
  }
  return message("failed: the derivative of order {} by element {} of \"{}\" is {}, but differences give {} ({})",
                 check.order, check.element, check.variable, check.analytic, check.numeric, counts);
}

}  // namespace dodiff
