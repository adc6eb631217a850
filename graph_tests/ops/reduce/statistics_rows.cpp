#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/support/lines.hpp"

namespace dodiff::testing {
namespace {

using Fold = std::function<double(const Line&)>;

Line each(Line x, double (*function)(double)) {
  for (double& element : x) element = function(element);
  return x;
}

Line pairwise(Line a, const Line& b, double (*function)(double, double)) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b[i]);
  return a;
}

Line magnitudes(const Line& x) {
  return each(x, [](double element) { return std::abs(element); });
}
Line scaled(Line x, double factor) {
  for (double& element : x) element *= factor;
  return x;
}
double length(const Line& x) { return std::sqrt(dot(x, x)); }
double entropy_of(const Line& x) {
  return -dot(x, each(x, [](double p) { return std::log(p); }));
}
double zeros_in(const Line& x) { return static_cast<double>(std::ranges::count(x, 0.0)); }

void add_fold(OpCases& cases, const char* op, const Tensor& x, const Fold& fold, DType dtype = float64,
              const Attributes& others = {}) {
  for (const Sizes& axes : {Sizes{}, Sizes{0, 2}}) {
    Attributes attributes = others;
    attributes.insert({{"axes", axes}, {"keep_dims", !axes.empty()}});
    cases.push_back({op, {x}, attributes, [=](const Tensors& in) {
                       return Tensors{fold_lines(in[0], axes, !axes.empty(), fold, dtype)};
                     }});
  }
}

void add_position(OpCases& cases, const char* op, const Tensor& x, const Fold& fold) {
  cases.push_back({op, {x}, {{"axis", -2}}, [=](const Tensors& in) {
                     return Tensors{fold_lines(in[0], {1}, false, fold, int64)};
                   }});
}

void add_norms(OpCases& cases) {
  const Sizes shape{2, 3, 4};
  add_fold(cases, "norm1", reals(shape), [](const Line& x) { return total(magnitudes(x)); });
  add_fold(cases, "norm1", integers(shape, -9, 9), [](const Line& x) { return total(magnitudes(x)); }, int64);
  add_fold(cases, "norm_max", reals(shape), [](const Line& x) { return std::ranges::max(magnitudes(x)); });
  add_fold(cases, "abs_min", reals(shape), [](const Line& x) { return std::ranges::min(magnitudes(x)); });
  add_fold(cases, "abs_mean", reals(shape), [](const Line& x) { return average(magnitudes(x)); });
  add_fold(cases, "squared_norm", reals(shape), [](const Line& x) { return dot(x, x); });
  add_fold(cases, "entropy", reals(shape, 0.1, 0.9), entropy_of);
  add_fold(cases, "shannon_entropy", reals(shape, 0.1, 0.9),
           [](const Line& x) { return entropy_of(x) * std::numbers::log2e; });
  add_fold(cases, "log_entropy", reals(shape, 0.1, 0.9), [](const Line& x) { return std::log(entropy_of(x)); });
  add_position(cases, "abs_argmax", reals(shape), [](const Line& x) {
    const Line sizes = magnitudes(x);
    return std::ranges::max_element(sizes) - sizes.begin();
  });
  add_position(cases, "abs_argmin", integers(shape, -3, 3), [](const Line& x) {
    const Line sizes = magnitudes(x);
    return std::ranges::min_element(sizes) - sizes.begin();
  });
}

void add_distances(OpCases& cases) {
  const auto add = [&](const char* op, const Tensors& inputs, double (*measure)(const Line&, const Line&),
                       DType dtype = float64) {
    cases.push_back({op, inputs, {{"axes", Sizes{-1}}}, [=](const Tensors& in) {
                       const Tensors wide{in[0].cast(float64), in[1].cast(float64)};
                       const Tensor repeated =
                           along(1, [&](const Lines& lines) { return Line(4, measure(lines[0], lines[1])); })(wide)[0];
                       return Tensors{tabulate({3}, [&](const Sizes& i) { return at(repeated, {i[0], 0}); }, dtype)};
                     }});
  };
  const Tensors pair{reals({3, 4}), reals({4})};
  const Tensors bytes{integers({3, 4}, 0, 3, uint8), integers({3, 4}, 0, 3, uint8)};
  const auto manhattan = [](const Line& a, const Line& b) {
    return total(pairwise(a, b, [](double x, double y) { return std::abs(x - y); }));
  };
  add("vecdot", pair, dot);
  add("euclidean_distance", pair,
      [](const Line& a, const Line& b) { return length(pairwise(a, b, [](double x, double y) { return x - y; })); });
  add("manhattan_distance", pair, manhattan);
  add("manhattan_distance", bytes, manhattan, uint8);
  add("cosine_similarity", pair, [](const Line& a, const Line& b) { return dot(a, b) / length(a) / length(b); });
  add("cosine_distance", {reals({3, 4}), reals({3, 1})},
      [](const Line& a, const Line& b) { return 1 - dot(a, b) / length(a) / length(b); });
  add("jaccard_distance", {reals({3, 4}, 0, 2), reals({4}, 0, 2)}, [](const Line& a, const Line& b) {
    return 1 - total(pairwise(a, b, [](double x, double y) { return std::min(x, y); })) /
                   total(pairwise(a, b, [](double x, double y) { return std::max(x, y); }));
  });
  add(
      "hamming_distance", bytes,
      [](const Line& a, const Line& b) {
        return total(pairwise(a, b, [](double x, double y) { return x == y ? 0.0 : 1.0; }));
      },
      int64);
}

void add_moments(OpCases& cases) {
  cases.push_back({"moments", {reals({3, 5})}, {{"axes", Sizes{1}}}, [](const Tensors& in) {
                     return Tensors{fold_lines(in[0], {1}, false, average),
                                    fold_lines(in[0], {1}, false, [](const Line& x) { return spread(x, 0); })};
                   }});
  // The numbers 11, 12, 13 and 16.
  cases.push_back({"normalize_moments",
                   {Tensor::scalar(4), Tensor::scalar(12.0), Tensor::scalar(50.0)},
                   {{"shift", 10.0}},
                   gives({Tensor::scalar(13.0), Tensor::scalar(3.5)})});
  const Attributes rows{{"axes", Sizes{1}}};
  cases.push_back({"standardize", {reals({3, 5})}, rows, along(1, [](const Lines& in) {
                     Line x = in[0];
                     for (double& element : x) element -= average(in[0]);
                     return scaled(x, 1 / std::sqrt(spread(in[0], 0)));
                   })});
  for (const double count : {1.0, 4.0}) {
    cases.push_back({count == 1 ? "clip_by_norm" : "clip_by_average_norm",
                     {reals({6, 4})},
                     {{"axes", Sizes{1}}, {"limit", 2.2 / count}},
                     along(1, [](const Lines& in) { return scaled(in[0], std::min(1.0, 2.2 / length(in[0]))); })});
  }
  const auto merge = [&](const char* op, const Fold& fold, DType dtype = float64) {
    cases.push_back(
        {op, {reals({3}), reals({2, 1}), reals({2, 3})}, {}, [=](const Tensors& in) {
           return Tensors{tabulate(
               {2, 3}, [&](const Sizes& i) { return fold({at(in[0], i), at(in[1], i), at(in[2], i)}); }, dtype)};
         }});
  };
  merge("add_n", total);
  merge("mean_n", average);
  merge("max_n", [](const Line& x) { return std::ranges::max(x); });
  merge("argmax_n", [](const Line& x) { return std::ranges::max_element(x) - x.begin(); }, int64);
}

void add_conditions(OpCases& cases) {
  const Tensor x = integers({2, 3, 4}, -2, 3);
  add_fold(
      cases, "count_nonzero", x.cast(float64),
      [](const Line& line) { return static_cast<double>(line.size()) - zeros_in(line); }, int64);
  add_fold(cases, "count_zero", x, zeros_in, int64);
  add_fold(
      cases, "zero_fraction", x, [](const Line& line) { return zeros_in(line) / static_cast<double>(line.size()); },
      float32);
  add_fold(cases, "match_condition_count", x,
           [](const Line& line) {
             return std::ranges::count_if(line, [](double element) { return std::abs(element) > 1.5; });
           },
           int64, {{"condition", "abs_greater"}, {"value", 1.5}});
  cases.push_back({"match_condition", {reals({7})}, {{"condition", "less"}, {"value", 0.5}}, [](const Tensors& in) {
                     return Tensors{tabulate({7}, [&](const Sizes& i) { return at(in[0], i) < 0.5; }, boolean)};
                   }});
  add_position(cases, "first_index", booleans({4, 3, 5}),
               [](const Line& mask) { return total(mask) == 0 ? -1 : std::ranges::find(mask, 1.0) - mask.begin(); });
  add_position(cases, "last_index", booleans({4, 3, 5}),
               [](const Line& mask) { return mask.rend() - std::ranges::find(mask.rbegin(), mask.rend(), 1.0) - 1; });
  const auto two_rows = [](const Sizes& values) { return Tensor({2, 3}, values); };
  cases.push_back({"is_max",
                   {two_rows({1, 4, 4, 5, 5, 0})},
                   {{"axes", Sizes{-1}}},
                   gives({two_rows({0, 1, 0, 1, 0, 0}).cast(boolean)})});
  cases.push_back({"is_max",
                   {two_rows({1, 4, 4, 5, 5, 0}).cast(float64)},
                   {},
                   gives({two_rows({0, 0, 0, 1, 0, 0}).cast(boolean)})});
  for (const std::int64_t fourth : {2, 3, 4}) {
    const Tensor rising = two_rows({1, 2, 3, fourth, 5, 6});
    cases.push_back({"is_non_decreasing", {rising}, {}, gives({Tensor::scalar(fourth >= 3)})});
    cases.push_back({"is_strictly_increasing", {rising}, {}, gives({Tensor::scalar(fourth > 3)})});
  }
}

OpCases statistics_cases() {
  OpCases cases;
  add_norms(cases);
  add_distances(cases);
  add_moments(cases);
  add_conditions(cases);
  return cases;
}

const OpRows kRows("statistics", statistics_cases);

}  // namespace
}  // namespace dodiff::testing
