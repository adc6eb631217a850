#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "ops/support/lines.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

using Fold = std::function<double(const Line&)>;

double product(const Line& x) { return std::accumulate(x.begin(), x.end(), 1.0, std::multiplies()); }
double greatest(const Line& x) { return x.empty() ? -kInfinity : std::ranges::max(x); }
double least(const Line& x) { return x.empty() ? kInfinity : std::ranges::min(x); }
double length(const Line& x) { return std::sqrt(dot(x, x)); }
double root_mean_square(const Line& x, double epsilon) {
  return std::sqrt(dot(x, x) / static_cast<double>(x.size()) + epsilon);
}
double first_greatest(const Line& x) { return static_cast<double>(std::ranges::max_element(x) - x.begin()); }
double first_least(const Line& x) { return static_cast<double>(std::ranges::min_element(x) - x.begin()); }

OpCase reduction(const char* op, const Fold& fold, const Tensor& x, const Sizes& axes, bool keep_dims = false) {
  return {.op = op,
          .inputs = {x},
          .attributes = {{"axes", axes}, {"keep_dims", keep_dims}},
          .reference = [=](const Tensors& inputs) -> Tensors {
            return {fold_lines(inputs[0], axes, keep_dims, fold, inputs[0].dtype())};
          }};
}

void add_reductions(OpCases& cases) {
  const std::vector<std::pair<const char*, Fold>> folds{
      {"sum", total},
      {"mean", average},
      {"prod", product},
      {"max", greatest},
      {"min", least},
      {"norm2", length},
      {"root_mean_square", [](const Line& x) { return root_mean_square(x, 0); }},
      {"logsumexp", log_total_exp},
      {"variance", [](const Line& x) { return spread(x, 0); }},
      {"standard_deviation", [](const Line& x) { return std::sqrt(spread(x, 0)); }},
  };
  for (const auto& [op, fold] : folds) {
    cases.push_back(reduction(op, fold, reals({2, 3}), {}));
    cases.push_back(reduction(op, fold, reals({3, 37}, 0.5, 1.5), {-1}, true));
    cases.push_back(reduction(op, fold, reals({3, 2, 19}), {0}));
    cases.push_back(reduction(op, fold, reals({2, 3, 2, 2}), {2, 0}));
  }
  cases.push_back(reduction("sum", total, reals({}), {}, true));
  cases.push_back(reduction("sum", total, reals({3, 0}), {1}));
  cases.push_back(reduction("prod", product, reals({0, 2}), {0}));
  cases.push_back(reduction("prod", product, Tensor({2, 3}, Line{5, 0, -3, 0, 2, 0}), {1}));
  cases.push_back(reduction("sum", total, integers({4, 5}, -9, 9, int32), {0}));
  cases.push_back(reduction("prod", product, integers({4, 5}, -3, 4), {1}));
  cases.push_back(reduction("mean", average, integers({4, 5}, -120, 120, int8), {1}));
  cases.push_back(reduction("max", greatest, integers({4, 5}, 0, 256, uint8), {0}));
  cases.push_back(reduction("min", least, integers({4, 5}, -99, 99, int16), {1}));
  cases.push_back(reduction("any", greatest, booleans({9, 2}), {1}));
  cases.push_back(reduction("all", least, booleans({2, 9}), {0}, true));

  OpCase unbiased = reduction("variance", [](const Line& x) { return spread(x, 1); }, reals({4, 3}), {0});
  unbiased.attributes.emplace("correction", 1.0);
  cases.push_back(unbiased);
  OpCase padded = reduction("root_mean_square", [](const Line& x) { return root_mean_square(x, 0.25); },
                            doubles({2, 2}, {0, 0, 1, -2}), {1});
  padded.attributes.emplace("epsilon", 0.25);
  cases.push_back(padded);
  cases.push_back(reduction("mean", average, integers({4, 5}, -120, 120), {1}));
  cases.push_back({.op = "norm2_bp",
                   .inputs = {reals({3, 19}), reals({3, 1}, 1, 2), reals({3, 1})},
                   .reference = [](const Tensors& in) -> Tensors {
                     return {
                         tabulate({3, 19}, [&](const Sizes& i) { return at(in[2], i) * at(in[0], i) / at(in[1], i); })};
                   }});
}

void add_positions(OpCases& cases) {
  for (const auto& [op, fold] : {std::pair{"argmax", &first_greatest}, std::pair{"argmin", &first_least}}) {
    for (const std::int64_t axis : {0, -1}) {
      cases.push_back({.op = op,
                       .inputs = {integers({5, 70}, -3, 3).cast(axis == 0 ? float64 : int32)},
                       .attributes = {{"axis", axis}, {"keep_dims", axis == 0}},
                       .reference = [axis, position = fold](const Tensors& in) -> Tensors {
                         return {fold_lines(in[0], {axis}, axis == 0, position, int64)};
                       },
                       .order = 0});
    }
  }
}

OpCase running(const char* op, const Fold& fold, const Tensor& x, std::int64_t axis, bool exclusive, bool reverse) {
  const auto scan = [=](const Lines& lines) {
    const Line& line = lines[0];
    const std::ptrdiff_t own = exclusive ? 0 : 1;
    Line result;
    for (auto element = line.begin(); element != line.end(); ++element) {
      result.push_back(fold(reverse ? Line(element + 1 - own, line.end()) : Line(line.begin(), element + own)));
    }
    return result;
  };
  return {.op = op,
          .inputs = {x},
          .attributes = {{"axis", axis}, {"exclusive", exclusive}, {"reverse", reverse}},
          .reference = along(axis, scan)};
}

void add_running(OpCases& cases) {
  for (const bool exclusive : {false, true}) {
    for (const bool reverse : {false, true}) {
      cases.push_back(running("cumsum", total, reals({2, 4, 3}), reverse ? 1 : -1, exclusive, reverse));
      cases.push_back(running("cumprod", product, reals({2, 4, 3}), reverse ? -1 : 1, exclusive, reverse));
    }
  }
  cases.push_back(running("cumprod", product, Tensor({5}, Line{2, 0, 3, 0, -1}), 0, false, false));
  cases.push_back(running("cumsum", total, integers({3, 70}, -9, 9, int32), 0, false, true));
  const auto recur = [](const Lines& in) {
    Line y{0};
    for (std::size_t i = 0; i + 1 < in[0].size(); ++i) y.push_back(in[0][i] * y[i] + in[1][i]);
    return y;
  };
  cases.push_back({.op = "linear_recurrence",
                   .inputs = {reals({5, 2}), reals({5, 2})},
                   .attributes = {{"axis", 0}},
                   .reference = along(0, recur)});
}

OpCases reduction_cases() {
  OpCases cases;
  add_reductions(cases);
  add_positions(cases);
  add_running(cases);
  return cases;
}

const OpRows kRows("reductions", reduction_cases);

}  // namespace
}  // namespace dodiff::testing
