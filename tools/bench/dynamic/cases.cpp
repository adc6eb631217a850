#include "cases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace dodiff::tools {
namespace {

constexpr int kRounds = 7;

double seconds_a_call(const std::function<void()>& call, double budget) {
  const auto start = std::chrono::steady_clock::now();
  for (int calls = 1;; ++calls) {
    call();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (spent.count() > budget) return spent.count() / calls;
  }
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

std::vector<DynamicCase> dynamic_cases() {
  std::vector<DynamicCase> all;
  for (const auto& group : {scalar_cases(), table_cases(), shape_cases()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

std::string run_dynamic_case(const DynamicCase& one, double seconds) {
  const Contest contest = one.prepare();
  contest.ours();
  contest.reference();
  std::vector<double> ours(kRounds);
  std::vector<double> reference(kRounds);
  std::vector<double> ratios(kRounds);
  for (int round = 0; round < kRounds; ++round) {
    ours[round] = seconds_a_call(contest.ours, seconds / (2 * kRounds));
    reference[round] = seconds_a_call(contest.reference, seconds / (2 * kRounds));
    ratios[round] = ours[round] / reference[round];
  }
  return fmt::format(R"({{"peer": "dodiff", "workload": {:?}, "step_ms": {:.4g}, "reference": {:?}, )"
                     R"("reference_ms": {:.4g}, "ratio": {:.3g}}})",
                     one.name, median(ours) * 1e3, one.peer, median(reference) * 1e3, median(ratios));
}

Contest beside_plain(const Function& function, std::vector<Tensor> inputs, std::function<double()> plain) {
  const std::vector<double> elements = function(inputs)[0].to_vector<double>();
  const double got = std::reduce(elements.begin(), elements.end());
  const double expected = plain();
  if (!(std::abs(got - expected) <= 1e-6 * std::max(1.0, std::abs(expected))))
    throw Error(fmt::format("the function gives {}, but plain C++ gives {}", got, expected));
  // The compiler cannot see through a std::function, so it cannot drop the plain computation.
  return {.ours = [function, inputs = std::move(inputs)] { function(inputs); },
          .reference = [plain = std::move(plain)] { plain(); }};
}

}  // namespace dodiff::tools
