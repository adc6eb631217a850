#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/model.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/error.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/table/op_trial.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

// The checks of the op table that run a plan.
namespace dodiff::testing {
namespace {

// The second call finds the arena as the first left it.
Tensors run_planned(const Trial& trial, int threads = 1) {
  const Function function = compile(trial.inputs, trial.outputs, {}, {.threads = threads});
  const Tensors first = function(trial.values);
  CHECK(same_bits(function(trial.values), first));
  return first;
}

// Feeds the value with its axes reversed, and transposes it back.
Variable through_transpose(Trial& trial, const Tensor& value) {
  return transpose(trial.feed(run_op("transpose", {value}).front()));
}

// Feeds the value mirrored, with gaps along its last axis, and slices it back.
Variable through_slice(Trial& trial, const Tensor& value) {
  if (value.rank() == 0) return trial.feed(value);
  const auto rank = static_cast<std::size_t>(value.rank());
  Sizes shape = value.shape();
  shape.back() *= 2;
  Sizes steps(rank, -1);
  steps.back() = -2;
  const Attributes box{{"starts", Sizes(rank, -1)}, {"stops", Sizes(rank, -1000000000)}, {"steps", steps}};
  Attributes spreading = box;
  spreading.emplace("shape", shape);
  return apply_op("slice", {trial.feed(run_op("slice_bp", {value}, spreading).front())}, box);
}

}  // namespace

TEST_CASE("plans give the interpreter's values and derivatives", "[table][plans]") {
  for_each_row([](const Row& row) {
    for (const auto& [dtype, order] : {std::pair{float64, 2}, {float32, 1}, {float16, 0}}) {
      if (!fits(row, dtype)) continue;
      INFO(to_string(dtype));
      Trial trial(row, {.dtype = dtype});
      trial.with_gradients(order);
      CHECK(close(run_planned(trial), trial.evaluate(), dtype));
    }
  });
}

TEST_CASE("plans take symbolic shapes", "[table][plans]") {
  // Otherwise tensors this small would be planned on numbers.
  const WithoutPrograms kernels_only;
  const auto argument = [](Trial& trial, const Tensor& value) {
    return trial.feed(value, Dims(value.shape().size(), Dim::unknown()));
  };
  for_each_row([&](const Row& row) {
    CHECK(close(run_planned(Trial(row, {.argument = argument}).with_gradients()),
                Trial(row).with_gradients().evaluate()));
  });
}

TEST_CASE("plans take inputs of unknown rank", "[table][plans]") {
  const auto argument = [](Trial& trial, const Tensor& value) { return trial.feed(value, Shape::unknown_rank()); };
  for_each_row([&](const Row& row) {
    if (row.build) return;
    Trial trial(row, {.argument = argument});
    Trial plain(row);
    try {
      trial.with_gradients();
      plain.with_gradients();
    } catch (const NotYetKnown&) {
      if (row.family == "shape") throw;  // any other may refuse, which leaves the values to check
    }
    CHECK(close(run_planned(trial), plain.evaluate()));
  });
}

TEST_CASE("plans give the same bits on any number of threads", "[table][threads]") {
  for_each_row([](const Row& row) {
    Trial trial(row, {.dtype = float32});
    trial.with_gradients();
    const Tensors expected = run_planned(trial);
    for (const int threads : {2, 3, 8}) {
      CAPTURE(threads);
      CHECK(same_bits(run_planned(trial, threads), expected));
    }
  });
}

TEST_CASE("ops read views of any strides", "[table][plans]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {float64, float32}) {
      if (!fits(row, dtype)) continue;
      const Tensors expected = Trial(row, {.dtype = dtype}).evaluate();
      CHECK(close(run_planned(Trial(row, {.dtype = dtype, .argument = through_transpose})), expected, dtype));
      CHECK(close(run_planned(Trial(row, {.dtype = dtype, .argument = through_slice})), expected, dtype));
    }
  });
}

TEST_CASE("tiled kernels finish each part of their result once", "[table][plans]") {
  for_each_row([](const Row& row) {
    if (!op_named(row.op).has(Trait::tiled)) return;
    for (const DType dtype : {float64, float32}) {
      Trial trial(row, {.dtype = dtype});
      const Variable y = trial.outputs.front();
      if (!is_floating(y.dtype()) || !fits(row, dtype)) continue;
      // One operand varies with the column alone and one with every element, so a misplaced tile shows too.
      const Sizes shape = y.shape().sizes();
      const Variable bias = trial.feed(Tensor::uniform(y.dtype(), shape.empty() ? shape : Sizes{shape.back()}, 1));
      const Variable scale = trial.feed(Tensor::uniform(y.dtype(), shape, 2, 0.5, 1));
      trial.outputs = {relu(y + bias) * scale - 1};
      CHECK(close(run_planned(trial, 2), trial.evaluate(), dtype));
    }
  });
}

}  // namespace dodiff::testing
