// In these templates, T is double or Variable.
#include <array>
#include <cmath>
#include <numeric>

#include "cases.hpp"

namespace dodiff::tools {
namespace {

using Numbers = std::vector<double>;

Variable number(const Graph& graph, double value) { return graph.constant(Tensor::scalar(value)); }
double choose(bool condition, double a, double b) { return condition ? a : b; }
Variable choose(const Variable& condition, const Variable& a, const Variable& b) { return where(condition, a, b); }

// A pole on a cart.
template <class T>
std::array<T, 4> slope(const std::array<T, 4>& s, const T& force) {
  using std::cos, std::sin;
  const T sine = sin(s[2]);
  const T cosine = cos(s[2]);
  const T push = (force + 0.05 * s[3] * s[3] * sine) / 1.1;
  const T turn = (9.8 * sine - cosine * push) / (0.5 * (4.0 / 3 - 0.1 * cosine * cosine / 1.1));
  return {s[1], push - 0.05 * turn * cosine / 1.1, s[3], turn};
}

// The cost of a step of the midpoint rule for each force.
template <class T>
T rollout(const std::vector<T>& forces) {
  const T start = forces[0] * 0.1;
  std::array<T, 4> s{start, start, start, start};
  T cost = s[0] * s[0];
  for (const T& force : forces) {
    std::array<T, 4> half = slope(s, force);
    for (int i = 0; i < 4; ++i) half[i] = s[i] + 0.01 * half[i];
    const std::array<T, 4> k = slope(half, force);
    for (int i = 0; i < 4; ++i) s[i] = s[i] + 0.02 * k[i];
    cost = cost + s[0] * s[0] + 10 * s[2] * s[2] + 0.01 * force * force;
  }
  return cost;
}

Contest cart_pole(bool with_gradient) {
  const Graph graph;
  const Variable u = graph.placeholder("u", float64, {40});
  const Variable cost = rollout(unstack(u));
  const Tensor forces = Tensor::uniform(float64, {40}, 1);
  return beside_plain(compile({u}, with_gradient ? Variables{cost, grad(cost, u)} : Variables{cost}), {forces},
                      [values = forces.to_vector<double>()] { return rollout(values); });
}

// A thousand short rollouts, one in each lane. Both sides have one thread.
Contest many_cart_poles() {
  constexpr std::int64_t kSteps = 8;
  const Graph graph;
  const Variable u = graph.placeholder("u", float64, {1000, kSteps});
  const Variables costs = vmap([](const Variables& one) { return Variables{rollout(unstack(one[0]))}; }, {u});
  const Tensor forces = Tensor::uniform(float64, {1000, kSteps}, 1);
  return beside_plain(compile({u}, costs, {}, {.threads = 1}), {forces},
                      [values = forces.to_vector<double>(), row = Numbers()]() mutable {
                        double total = 0;
                        for (auto first = values.begin(); first != values.end(); first += kSteps) {
                          row.assign(first, first + kSteps);
                          total += rollout(row);
                        }
                        return total;
                      });
}

// A scan over 10,000 numbers, beside the same steps in a C++ loop. `step` maps the carries and a number to the next
// carries. It stacks the last carry, or else takes the gradient of the first.
template <std::size_t kCarries, class Step>
Contest sweep(const Step& step, const std::array<double, kCarries>& start, bool with_gradient = false) {
  const Graph graph;
  const Variable xs = graph.placeholder("xs", float64, {10000});
  Variables initial(kCarries);
  std::ranges::transform(start, initial.begin(), [&](double value) { return number(graph, value); });
  const ScanResult loop = scan(
      [&](const Variables& carries, const Variables& x) -> ScanResult {
        std::array<Variable, kCarries> now;
        std::ranges::copy(carries, now.begin());
        const std::array<Variable, kCarries> next = step(now, x[0]);
        return {{next.begin(), next.end()}, {next.back()}};
      },
      initial, {xs});
  const Tensor values = Tensor::uniform(float64, {10000}, 2);
  return beside_plain(compile({xs}, {loop.carries[0], with_gradient ? grad(loop.carries[0], xs) : loop.outputs[0]}),
                      {values}, [step, start, in = values.to_vector<double>(), out = Numbers(10000)]() mutable {
                        std::array<double, kCarries> now = start;
                        for (std::size_t i = 0; i < in.size(); ++i) out[i] = (now = step(now, in[i])).back();
                        return now[0];
                      });
}

// The forward sweep of a tridiagonal solve.
constexpr auto kTridiagonal = []<class T>(const std::array<T, 2>& c, const T& x) {
  const T pivot = 1 / (4 - c[0]);
  return std::array<T, 2>{pivot, (x - c[1]) * pivot};
};

// The log-likelihood of a model of volatility, whose logarithm follows the returns.
constexpr auto kVolatility = []<class T>(const std::array<T, 2>& c, const T& x) {
  using std::exp, std::log;
  const T variance = 0.05 + exp(c[1]);
  const T surprise = x * x / variance;
  return std::array<T, 2>{c[0] - 0.5 * (log(variance) + surprise), 0.9 * c[1] + 0.05 * (surprise - 1)};
};

// A thermostat with two thresholds.
constexpr auto kThermostat = []<class T>(const std::array<T, 2>& c, const T& x) {
  const T power = choose(c[0] < 19, c[0] * 0 + 1, choose(c[0] > 21, c[0] * 0, c[1]));
  return std::array<T, 2>{c[0] + 0.4 * power - 0.02 * (c[0] - 10 * x), power};
};

// Van der Pol's oscillator, with steps that shrink where it moves fast.
template <class T>
std::array<T, 3> advance(const T& t, const T& x, const T& v) {
  using std::sqrt;
  const T a = 5 * (1 - x * x) * v - x;
  const T h = 0.01 / sqrt(1 + v * v + a * a);
  return {t + h, x + h * v, v + h * a};
}

Contest adaptive_steps(bool with_gradient) {
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {});
  const Variables end = while_loop([](const Variables& c) { return c[0] < 20; },
                                   [](const Variables& c) -> Variables {
                                     const auto next = advance(c[0], c[1], c[2]);
                                     return {next.begin(), next.end()};
                                   },
                                   {x * 0, x, x * 0});
  return beside_plain(compile({x}, with_gradient ? Variables{end[1], grad(end[1], x)} : Variables{end[1]}),
                      {Tensor::scalar(2.0)}, [start = Numbers{2}] {
                        std::array<double, 3> s{0, start[0], 0};
                        while (s[0] < 20) s = advance(s[0], s[1], s[2]);
                        return s[1];
                      });
}

// A ball that bounces: each step takes one of two branches.
Contest bouncing_ball() {
  const Graph graph;
  const Variable height = graph.placeholder("height", float64, {});
  const auto step = [](const Variables& c, const Variables& /*none*/) -> ScanResult {
    const Variable v = c[1] - 0.098;
    const Variable y = c[0] + 0.01 * v;
    return {
        cond(y < 0, [&] { return Variables{-y, sqrt(v * v * 0.98 + 0.5)}; }, [&] { return Variables{y, v * 0.9999}; })};
  };
  const ScanResult loop = scan(step, {height, height * 0}, {}, {.length = 10000});
  return beside_plain(compile({height}, {loop.carries[0]}), {Tensor::scalar(2.0)}, [start = Numbers{2}] {
    double y = start[0];
    double v = 0;
    for (int i = 0; i < 10000; ++i) {
      v -= 0.098;
      y += 0.01 * v;
      v = y < 0 ? std::sqrt(v * v * 0.98 + 0.5) : v * 0.9999;
      y = std::abs(y);
    }
    return y;
  });
}

// A charge that orbits a mass in a magnetic field, with vectors of three elements.
Contest orbit() {
  const Graph graph;
  const Variable start = graph.placeholder("start", float64, {3});
  const Numbers field{0, 0.1, 0.2};
  const auto step = [&](const Variables& c, const Variables& /*none*/) -> ScanResult {
    const Variable square = sum(c[0] * c[0]);
    const Variable v =
        c[1] + 0.001 * (cross(c[1], graph.constant(Tensor({3}, field))) - c[0] / (square * sqrt(square)));
    return {{c[0] + 0.001 * v, v}};
  };
  const ScanResult loop = scan(step, {start, flip(start, 0)}, {}, {.length = 2000});
  const Numbers place{1, 0.2, -0.1};
  return beside_plain(compile({start}, {loop.carries[0]}), {Tensor({3}, place)}, [=] {
    std::array<double, 3> r{place[0], place[1], place[2]};
    std::array<double, 3> v{place[2], place[1], place[0]};
    for (int i = 0; i < 2000; ++i) {
      const double square = r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
      const std::array turn{v[1] * field[2] - v[2] * field[1], v[2] * field[0] - v[0] * field[2],
                            v[0] * field[1] - v[1] * field[0]};
      for (int k = 0; k < 3; ++k) v[k] += 0.001 * (turn[k] - r[k] / (square * std::sqrt(square)));
      for (int k = 0; k < 3; ++k) r[k] += 0.001 * v[k];
    }
    return r[0] + r[1] + r[2];
  });
}

// A Kalman filter of kSize states, of which the first is measured.
template <int kSize>
Contest kalman_filter() {
  using Vector = std::array<double, kSize>;
  using Matrix = std::array<Vector, kSize>;
  const Graph graph;
  const Variable f = graph.placeholder("f", float64, {kSize, kSize});
  const Variable zs = graph.placeholder("zs", float64, {1000});
  const Variable noise = eye(graph, float64, kSize);
  const auto step = [&](const Variables& c, const Variables& z) -> ScanResult {
    const Variable x = matmul(f, c[0]);
    const Variable p = matmul(matmul(f, c[1]), f, {.transpose_b = true}) + noise;
    const Variable row = select(p, 0, 0);
    const Variable gain = row / (select(row, 0, 0) + 1);
    return {{x + gain * (z[0] - select(x, 0, 0)), p - expand_dims(gain, 1) * row}};
  };
  const ScanResult loop = scan(step, {select(noise, 0, 0), noise}, {zs});
  const Tensor dynamics = Tensor::uniform(float64, {kSize, kSize}, 3, -0.3, 0.3);
  const Tensor measured = Tensor::uniform(float64, {1000}, 4);
  Matrix a{};
  for (int i = 0; i < kSize * kSize; ++i) a[i / kSize][i % kSize] = dynamics.data<double>()[i];
  const auto dot = [](const Vector& u, const Vector& v) {
    return std::inner_product(u.begin(), u.end(), v.begin(), 0.0);
  };
  return beside_plain(compile({f, zs}, {loop.carries[0]}), {dynamics, measured},
                      [=, values = measured.to_vector<double>()] {
                        Vector x{1};
                        Matrix p{};
                        for (int i = 0; i < kSize; ++i) p[i][i] = 1;
                        for (const double z : values) {
                          Vector ahead{};
                          Matrix half{};
                          for (int i = 0; i < kSize; ++i) {
                            ahead[i] = dot(a[i], x);
                            for (int j = 0; j < kSize; ++j) half[i][j] = dot(a[i], p[j]);  // p is symmetric
                          }
                          for (int i = 0; i < kSize; ++i) {
                            for (int j = 0; j < kSize; ++j) p[i][j] = dot(half[i], a[j]) + (i == j ? 1 : 0);
                          }
                          const Vector row = p[0];
                          for (int i = 0; i < kSize; ++i) {
                            const double gain = row[i] / (row[0] + 1);
                            x[i] = ahead[i] + gain * (z - ahead[0]);
                            for (int j = 0; j < kSize; ++j) p[i][j] -= gain * row[j];
                          }
                        }
                        return std::reduce(x.begin(), x.end());
                      });
}

// Adds 10,000 weights to the bins that they fall in.
Contest histogram(std::int64_t bins) {
  const Graph graph;
  const Variable xs = graph.placeholder("xs", float64, {10000});
  const auto step = [&](const Variables& c, const Variables& x) -> ScanResult {
    return {{scatter_add(c[0], cast(x[0] * static_cast<double>(bins), int64), x[0])}};
  };
  const ScanResult loop = scan(step, {full(graph, float64, Sizes{bins}, 0)}, {xs});
  const Tensor values = Tensor::uniform(float64, {10000}, 5);
  return beside_plain(compile({xs}, {loop.carries[0]}), {values},
                      [bins, in = values.to_vector<double>(), counts = Numbers()]() mutable {
                        counts.assign(static_cast<std::size_t>(bins), 0);
                        for (const double x : in)
                          counts.at(static_cast<std::size_t>(x * static_cast<double>(bins))) += x;
                        return std::reduce(counts.begin(), counts.end());
                      });
}

}  // namespace

std::vector<DynamicCase> scalar_cases() {
  const std::string plain = "plain C++";
  const std::string value = "the value in plain C++";
  return {
      {"scalars", plain, [] { return cart_pole(false); }},
      {"scalars_gradient", value, [] { return cart_pole(true); }},
      {"scalars_vmap", plain, many_cart_poles},
      {"scan", plain, [] { return sweep<2>(kTridiagonal, {0, 0}); }},
      {"exp_log", plain, [] { return sweep<2>(kVolatility, {0, 0}); }},
      {"exp_log_gradient", value, [] { return sweep<2>(kVolatility, {0, 0}, true); }},
      {"where", plain, [] { return sweep<2>(kThermostat, {15, 0}); }},
      {"while_loop", plain, [] { return adaptive_steps(false); }},
      {"while_loop_gradient", value, [] { return adaptive_steps(true); }},
      {"branches", plain, bouncing_ball},
      {"small_vectors", plain, orbit},
      {"matrices_4", plain, kalman_filter<4>},
      {"matrices_6", plain, kalman_filter<6>},
      {"matrices_8", plain, kalman_filter<8>},
      {"histogram_10", plain, [] { return histogram(10); }},
      {"histogram_1000", plain, [] { return histogram(1000); }},
  };
}

}  // namespace dodiff::tools
