// Prices an Asian call by Monte Carlo, with its sensitivities to 50 volatility buckets from one backward pass. It
// fails unless they agree with bumping each bucket on the same random numbers.
//   example_asian-option [PATHS]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <dodiff/dodiff.hpp>
#include <iostream>
#include <string>

namespace dd = dodiff;

namespace {

constexpr int kSteps = 252;
constexpr int kBuckets = 50;
constexpr double kSpot = 100;
constexpr double kStrike = 100;
constexpr double kRate = 0.03;
constexpr double kStep = 1.0 / kSteps;  // in years

dd::Variable asian_call(const dd::Variable& volatilities, std::int64_t paths) {
  const dd::Graph g = volatilities.graph();
  const auto day = [&](const dd::Variables& carries, const dd::Variables& slices) -> dd::ScanResult {
    const dd::Variable& sigma = slices[0];
    const auto shock = random_normal(g, dd::float64, {paths});
    const auto price = carries[0] * exp((kRate - square(sigma) / 2) * kStep + sigma * std::sqrt(kStep) * shock);
    return {.carries = {price, carries[1] + price}};
  };
  const auto daily = gather(volatilities, arange(g, kSteps) * kBuckets / kSteps);
  const dd::Variables start{full(g, dd::float64, {paths}, kSpot), full(g, dd::float64, {paths}, 0)};
  const auto average = dd::scan(day, start, {daily}, {.checkpoint = true}).carries[1] / kSteps;
  return std::exp(-kRate) * mean(relu(average - kStrike));
}

}  // namespace

int main(int argc, char** argv) {
  const dd::Graph g;
  const auto volatilities = g.placeholder("volatilities", dd::float64, {kBuckets});
  const auto key = g.placeholder("key", dd::int64, {2});
  const std::int64_t paths = argc > 1 ? std::stoll(argv[1]) : 500;
  const auto price = with_key(key, [&] { return asian_call(volatilities, paths); });
  const dd::Function pricing = dd::compile({volatilities, key}, {price});
  const dd::Function risk = dd::compile({volatilities, key}, {price, dd::grad(price, volatilities)});

  const dd::Tensor sigmas = dd::Tensor::uniform(dd::float64, {kBuckets}, 1, 0.15, 0.3);
  const dd::Tensor draws = dd::random_key(7);
  const auto run = [&](const dd::Function& function) { return function(sigmas, draws); };
  const auto milliseconds = [&](const dd::Function& function) {
    std::chrono::duration<double, std::milli> least = std::chrono::hours(1);
    for (int trial = 0; trial < 5; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      run(function);
      least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
    }
    return least.count();
  };
  const dd::Results results = run(risk);
  std::cout << "price " << results[0].item<double>() << " in " << milliseconds(pricing) << " ms; with sensitivities "
            << milliseconds(risk) << " ms and " << risk.peak_memory({sigmas.type(), draws.type()}) / 1000000 << " MB\n";

  constexpr double kBump = 1e-7;
  double worst = 0;
  const double* vega = results[1].data<double>();
  for (double& sigma : sigmas.values<double>()) {
    const double base = sigma;
    sigma = base + kBump;
    const double bumped = (run(pricing)[0].item<double>() - results[0].item<double>()) / kBump;
    sigma = base;
    worst = std::max(std::abs(bumped - *vega++), worst);
  }
  std::cout << "largest difference from bumping: " << worst << '\n';
  return worst < 1e-4 ? 0 : 1;
}
