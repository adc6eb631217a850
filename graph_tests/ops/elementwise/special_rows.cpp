#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/table/op_table.hpp"

// The rarer functions, the bitwise ops and the distributions that are made from others.
namespace dodiff::testing {
namespace {

void add_function(OpCases& cases, const char* op, const Tensors& inputs,
                  const std::function<double(double, double)>& function, const Attributes& attributes = {}) {
  cases.push_back({op, inputs, attributes, [=](const Tensors& in) {
                     const auto element = [&](const Sizes& i) { return function(at(in.front(), i), at(in.back(), i)); };
                     return Tensors{tabulate(in[0].shape(), element, in[0].dtype())};
                   }});
}

// The defining series, whose tail is the integral from half a step before it.
double polygamma_series(int order, double x) {
  constexpr int kTerms = 100000;
  const long double far = x + (kTerms - 0.5L);
  long double sum = order == 0 ? -std::log(far) : std::pow(far, -order) / order;
  for (int k = kTerms; k-- > 0;) {
    long double term = 1;
    for (int factor = 0; factor <= order; ++factor) term /= x + static_cast<long double>(k);
    sum += term;
  }
  return static_cast<double>(sum) * (order % 2 == 0 ? -1 : 1) * std::tgamma(order + 1);
}

double erfinv_by_bisection(double x) {
  double low = -6;
  double high = 6;
  for (int step = 0; step < 70; ++step) (std::erf((low + high) / 2) < x ? low : high) = (low + high) / 2;
  return low;
}

void add_special(OpCases& cases) {
  const Sizes shape{3, 7};
  for (const DType dtype : {float64, int16}) {
    const auto draw = [&](const Sizes& sizes, double low, double high) { return reals(sizes, low, high).cast(dtype); };
    add_function(cases, "cube", {draw(shape, -5, 5)}, [](double x, double) { return x * x * x; });
    add_function(cases, "trunc", {draw(shape, -5, 5)}, [](double x, double) { return std::trunc(x); });
    add_function(cases, "heaviside", {draw(shape, -5, 5)}, [](double x, double) { return x > 1.5; }, {{"cutoff", 1.5}});
    add_function(cases, "reverse_subtract", {draw(shape, -5, 5), draw({7}, -5, 5)},
                 [](double a, double b) { return b - a; });
    add_function(cases, "reverse_divide", {draw(shape, 1, 4), draw({7}, -9, 9)},
                 [](double a, double b) { return b / a; });
    for (const double low : {-4, 1}) {
      const Tensors pair{draw(shape, -9, 9), draw({7}, low, low + 3)};
      add_function(cases, "fmod", pair, [](double a, double b) { return std::fmod(a, b); });
      add_function(cases, "truncate_divide", pair, [](double a, double b) { return std::trunc(a / b); });
    }
  }
  add_function(cases, "log2", {reals(shape, 0.1, 9)}, [](double x, double) { return std::log2(x); });
  add_function(cases, "log10", {reals(shape, 0.1, 9)}, [](double x, double) { return std::log10(x); });
  add_function(cases, "xlogy", {reals(shape), reals({7}, 0.1, 9)}, [](double x, double y) { return x * std::log(y); });
  const auto logaddexp = [](double a, double b) { return std::log(std::exp(a) + std::exp(b)); };
  const Tensor tied = reals({3});
  add_function(cases, "logaddexp", {reals(shape), reals({7})}, logaddexp);
  add_function(cases, "logaddexp", {tied, tied.clone()}, logaddexp);
  add_function(cases, "erfinv", {reals(shape, -0.99, 0.99)}, [](double x, double) { return erfinv_by_bisection(x); });
  add_function(cases, "rectified_tanh", {reals(shape)}, [](double x, double) { return std::max(std::tanh(x), 0.0); });
  add_function(cases, "rational_tanh", {reals(shape, -4, 4)}, [](double x, double) {
    const double y = std::abs(2 * x / 3);
    return std::copysign(1.7159 * (1 - 1 / (1 + y + y * y + 1.41645 * std::pow(y, 4))), x);
  });
  for (const Tensor& x : {reals({5}, 0.2, 30), reals({3}, -2.8, -2.2)}) {
    add_function(cases, "lgamma", {x}, [](double value, double) { return std::log(std::abs(std::tgamma(value))); });
    add_function(cases, "digamma", {x}, [](double value, double) { return polygamma_series(0, value); });
    for (const int order : {1, 3, 4}) {
      add_function(cases, "polygamma", {x}, [=](double value, double) { return polygamma_series(order, value); },
                   {{"order", order}});
    }
  }
}

// Bit `place` of the two's complement of x, which repeats the sign to the left and is 0 to the right.
bool bit(double x, double place) { return place >= 0 && std::fmod(std::floor(x / std::exp2(place)), 2) != 0; }

void add_bitwise(OpCases& cases, DType dtype, int width, bool is_signed) {
  const std::int64_t low = is_signed ? -(std::int64_t{1} << (width - 1)) : 0;
  const auto draw = [&](const Sizes& shape) { return integers(shape, low, low + (std::int64_t{1} << width), dtype); };
  const auto add = [&](const char* op, const Tensors& inputs, const std::function<bool(double, double, int)>& is_set) {
    add_function(cases, op, inputs, [=](double a, double b) {
      double value = 0;
      for (int place = 0; place < width; ++place) {
        if (is_set(a, b, place)) value += std::exp2(place) * (is_signed && place == width - 1 ? -1 : 1);
      }
      return value;
    });
  };
  const Tensors pair{draw({3, 9}), draw({9})};
  const Tensors shifted{draw({3, 9}), integers({3, 9}, is_signed ? -2 : 0, width + 3, dtype)};
  add("bitwise_and", pair, [](double a, double b, int place) { return bit(a, place) && bit(b, place); });
  add("bitwise_or", pair, [](double a, double b, int place) { return bit(a, place) || bit(b, place); });
  add("bitwise_xor", pair, [](double a, double b, int place) { return bit(a, place) != bit(b, place); });
  add("bitwise_not", {draw({9})}, [](double x, double, int place) { return !bit(x, place); });
  add("left_shift", shifted, [](double x, double count, int place) { return count >= 0 && bit(x, place - count); });
  add("right_shift", shifted,
      [](double x, double count, int place) { return count >= 0 ? bit(x, place + count) : x < 0; });
  add("rotate_left", shifted,
      [=](double x, double count, int place) { return bit(x, std::fmod(place - count + 2 * width, width)); });
  add("rotate_right", shifted,
      [=](double x, double count, int place) { return bit(x, std::fmod(place + count + width, width)); });
  add_function(cases, "bit_count", {draw({9})}, [=](double x, double) {
    double count = 0;
    for (int place = 0; place < width; ++place) count += bit(x, place) ? 1 : 0;
    return count;
  });
}

void add_distributions(OpCases& cases) {
  const auto add = [&](const char* op, Tensors inputs, Attributes attributes) {
    inputs.insert(inputs.begin(), integers({2}, 0, 1000));
    attributes.emplace("stream", 3);
    cases.push_back({op, std::move(inputs), std::move(attributes)});
  };
  const Sizes shape{2, 5};
  add("random_bernoulli", {reals({5}, 0, 1)}, {{"shape", shape}, {"dtype", int8}});
  add("random_binomial", {}, {{"shape", shape}, {"dtype", int32}, {"trials", 9}, {"probability", 0.3}});
  add("random_categorical", {reals({2, 4})}, {{"count", 5}});
  add("random_exponential", {reals({5}, 0.5, 2)}, {{"shape", shape}, {"dtype", float64}});
  add("random_log_normal", {reals({}), reals({5}, 0.1, 1)}, {{"shape", shape}, {"dtype", float64}});
  add("random_truncated_normal", {reals({5}), reals({}, 0.1, 1)}, {{"shape", shape}, {"dtype", float64}});
}

OpCases special_cases() {
  OpCases cases;
  add_special(cases);
  add_bitwise(cases, int8, 8, true);
  add_bitwise(cases, uint16, 16, false);
  add_bitwise(cases, int32, 32, true);
  cases.push_back({"bit_hamming_distance",
                   {Tensor({2}, Sizes{-1, 5}), Tensor({2}, Sizes{0, 6})},
                   {},
                   gives({Tensor::scalar(std::int64_t{66})})});
  add_distributions(cases);
  return cases;
}

const OpRows kRows("special", special_cases);

}  // namespace
}  // namespace dodiff::testing
