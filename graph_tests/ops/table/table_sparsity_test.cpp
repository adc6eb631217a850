#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/message.hpp"
#include "dodiff/sparse.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

std::int64_t total_elements(const Variables& variables) {
  std::int64_t total = 0;
  for (const Variable& variable : variables) total += variable.shape().element_count().size();
  return total;
}

// The pattern has each entry of the dense Jacobian that is not zero.
Verdict covers_jacobian(const Trial& trial, const Variables& ys, const Variables& xs) {
  const SparsityPattern pattern = jacobian_sparsity(ys, xs);
  std::int64_t first_row = 0;
  for (const Variable& y : ys) {
    std::int64_t first_column = 0;
    for (const Variable& x : xs) {
      const Tensor block = eval(jacobian(y, x, JacobianMode::reverse), trial.feeds(), {.threads = 1}).cast(float64);
      const std::int64_t width = total_elements({x});
      for (std::int64_t i = 0; i < block.element_count(); ++i) {
        const double entry = block.data<double>()[i];
        // A matrix product makes NaN of zero times infinity.
        if (entry == 0 || std::isnan(entry)) continue;
        if (pattern.contains(first_row + (i / width), first_column + (i % width))) continue;
        return {message("element {} of {} has the slope {} in element {} of {}", i / width, y, entry, i % width, x)};
      }
      first_column += width;
    }
    first_row += total_elements({y});
  }
  return {};
}

// The input number `varied` is fed, or all are if there is none of that number. The others are constants, and every
// third element of a constant of a linear op is zero.
void check_patterns(const Row& row, std::size_t varied) {
  const bool has_zeros = op_named(row.op).multiply_adds || op_named(row.op).has(Trait::commutative);
  std::size_t next = 0;
  const auto argument = [&](Trial& trial, const Tensor& value) {
    if (varied == row.inputs.size() || varied == next++) return trial.feed(value);
    const Tensor fixed = value.clone();
    for (std::int64_t i = 0; has_zeros && fixed.dtype() == float64 && i < fixed.element_count(); i += 3) {
      fixed.data<double>()[i] = 0;
    }
    return trial.graph.constant(fixed);
  };
  Trial trial(row, {.argument = argument});
  for (int order = 0; order < std::min(order_of(row), 2); ++order) {
    const Trial::Derivatives pass = trial.differentiate();
    const auto is_static = [](const Variable& y) { return y.shape().is_static(); };
    if (pass.ys.empty() || !std::ranges::all_of(pass.ys, is_static)) return;
    if (total_elements(pass.ys) > 256 || total_elements(pass.xs) > 512) return;
    INFO("order " << order + 1 << ", input " << varied);
    CHECK(covers_jacobian(trial, pass.ys, pass.xs));
  }
}

}  // namespace

TEST_CASE("an op's sparsity pattern covers its dense Jacobian", "[table][sparse]") {
  for_each_row([](const Row& row) {
    if (order_of(row) == 0 || !is_small(row)) return;
    check_patterns(row, row.inputs.size());
    for (std::size_t input = 0; row.inputs.size() > 1 && input < row.inputs.size(); ++input) {
      if (is_floating(row.inputs[input].dtype())) check_patterns(row, input);
    }
  });
}

TEST_CASE("an op that moves elements moves their numbers in the same way", "[table][traits][sparse]") {
  for_each_row([](const Row& row) {
    const OpDef& op = op_named(row.op);
    if (!op.has(Trait::moves_elements) || !is_small(row) || row.inputs.front().dtype() != float64) return;
    Row numbered = row;
    std::vector<double> elements{0};
    for (std::size_t input = 0; input < row.inputs.size(); ++input) {
      if (input == 1 && op.has(Trait::checks_indices)) continue;
      const Elements<double> numbers = (numbered.inputs[input] = row.inputs[input].clone()).values<double>();
      std::iota(numbers.begin(), numbers.end(), static_cast<double>(elements.size()));
      std::ranges::copy(row.inputs[input].values<double>(), std::back_inserter(elements));
    }
    const Tensor moved = Trial(numbered).evaluate().front();
    for (double& element : moved.values<double>()) element = elements.at(static_cast<std::size_t>(element));
    CHECK(same_bits(moved, Trial(row).evaluate().front()));
  });
}

}  // namespace dodiff::testing
