#include <algorithm>
#include <array>
#include <set>

#include "dodiff/compile.hpp"
#include "dodiff/error.hpp"
#include "ops/support/non_finite.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// The conventions that hold for every op, on each row's inputs made extreme.
namespace dodiff::testing {
namespace {

// The row with every other real replaced by a value at which derivatives tend not to be finite.
Row spoilt(Row row) {
  constexpr std::array kValues{kNaN, kInfinity, 0.0, -kInfinity, -1.0};
  std::size_t next = 0;
  for (Tensor& input : row.inputs) {
    if (input.dtype() != float64) continue;
    input = input.clone();
    for (std::int64_t index = 0; index < input.element_count(); index += 2) {
      input.data<double>()[index] = kValues.at(next++ % kValues.size());
    }
  }
  return row;
}

// The row with 0 for every size that is `size`.
Row emptied(Row row, std::int64_t size) {
  for (Tensor& input : row.inputs) {
    Sizes shape = input.shape();
    std::ranges::replace(shape, size, 0);
    if (shape != input.shape()) input = Tensor::zeros(input.dtype(), shape);
  }
  return row;
}

// Whether the op takes these inputs at all.
bool runs(const Row& row) {
  if (row.build) return false;
  try {
    run_op(row.op, row.inputs, row.attributes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool multiplies_matrices(const Node& node) {
  const std::string& op = node.op().name;
  return op == "matmul" || op.starts_with("conv") || op.starts_with("attention");
}

}  // namespace

TEST_CASE("a zero gradient gives zero, whatever the inputs hold", "[table][conventions]") {
  for_each_row([](const Row& plain) {
    const Row row = spoilt(plain);
    if (!runs(row) || !op_named(row.op).is_differentiable()) return;
    Trial trial(row);
    const Trial::Derivatives derivatives = trial.differentiate();
    if (std::ranges::any_of(trial.graph.nodes(), multiplies_matrices)) return;  // which follow IEEE
    for (std::size_t index = row.inputs.size(); index < trial.values.size(); ++index) {
      trial.values[index] = Tensor::zeros(trial.values[index].dtype(), trial.values[index].shape());
    }
    for (const Tensor& gradient : eval(derivatives.gradients, trial.feeds(), {.threads = 1})) {
      CHECK(close(gradient, Tensor::zeros(gradient.dtype(), gradient.shape()), 0));
    }
  });
}

TEST_CASE("plans give NaN and infinity where the interpreter does", "[table][conventions]") {
  for_each_row([](const Row& plain) {
    const Row row = spoilt(plain);
    if (!runs(row)) return;
    Trial trial(row);
    trial.with_gradients();
    CHECK(close(compile(trial.inputs, trial.outputs, {}, {.threads = 1})(trial.values), trial.evaluate()));
  });
}

TEST_CASE("an op that takes an empty tensor can be differentiated and planned on it", "[table][conventions]") {
  for_each_row([](const Row& plain) {
    if (plain.inputs.empty()) return;
    const Sizes& shape = plain.inputs.front().shape();
    for (const std::int64_t size : std::set(shape.begin(), shape.end())) {
      const Row row = emptied(plain, size);
      const auto holds_indices = [](const Tensor& input) {
        return is_integer(input.dtype()) && input.element_count() > 0;
      };
      // Indices might now be out of range.
      if (std::ranges::any_of(row.inputs, holds_indices) || !runs(row)) continue;
      INFO("with 0 for " << size);
      Trial trial(row);
      CHECK_NOTHROW(trial.with_gradients(2));
      CHECK(close(compile(trial.inputs, trial.outputs, {}, {.threads = 1})(trial.values), trial.evaluate()));
    }
  });
}

}  // namespace dodiff::testing
