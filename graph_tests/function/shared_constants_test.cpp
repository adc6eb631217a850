#include <functional>
#include <optional>

#include "dodiff/compile.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/convolution.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "function/allocations.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kWidth = 512;
constexpr std::int64_t kWeightBytes = kWidth * kWidth * 4;

using FrozenModel = std::function<Variable(const Variable& x, const Variable& w)>;

Variable by_transposed(const Variable& x, const Variable& w) { return matmul(x, w, {.transpose_b = true}); }

Variable in_a_scan(const Variable& x, const Variable& w) {
  const ScanBody body = [&](const Variables& carries, const Variables& slices) -> ScanResult {
    return {.carries = {tanh(matmul(carries[0], w * 0.5) + slices[0])}};
  };
  return scan(body, {x}, {stack({x, x, x})}).carries[0];
}

const std::vector<std::pair<std::string, FrozenModel>>& frozen_models() {
  static const std::vector<std::pair<std::string, FrozenModel>> models{
      {"packed", by_transposed},
      {"transposed", [](const Variable& x, const Variable& w) { return matmul(x, transpose(w)); }},
      {"converted, scaled and packed",
       [](const Variable& x, const Variable& w) { return by_transposed(x, cast(cast(w, float16), float32) * 2); }},
      {"in a scan", in_a_scan},
      {"in a branch",
       [](const Variable& x, const Variable& w) {
         return cond(sum(x) > 0, [&] { return Variables{by_transposed(x, w)}; }, [&] { return Variables{x}; })[0];
       }},
      {"filters", [](const Variable& x,
                     const Variable& w) { return conv(reshape(x, {-1, 32, 4, 4}), reshape(w, {2048, 32, 2, 2})); }},
      {"rows of a table",
       [](const Variable& x, const Variable& w) {
         return sum(matmul(slice(w, 0, select(shape_of(x), 0, 0) + 400, 0), sum(x, 0))) + x;
       }},
  };
  return models;
}

Function compile_frozen(const FrozenModel& model, std::int64_t seed = 1) {
  const Variable x = Graph().placeholder("x", float32, {"batch", kWidth});
  const Variable w = x.graph().constant(Tensor::uniform(float32, {kWidth, kWidth}, seed, -0.1, 0.1));
  return compile({x}, {model(x, w)}, {}, {.threads = 1});
}

Tensor batch_of(std::int64_t rows) { return Tensor::uniform(float32, {rows, kWidth}, 2); }

TEST_CASE("plans share what they compute from constants, and free it with the function") {
  for (const auto& [name, model] : frozen_models()) {
    INFO(name);
    // The library's own tables are made on first use.
    compile_frozen(model)(batch_of(9));
    const std::int64_t before = allocations().live_bytes;
    std::optional<Function> function = compile_frozen(model);
    (*function)(batch_of(9));
    const std::int64_t with_one_plan = allocations().live_bytes;
    for (std::int64_t rows = 1; rows < 9; ++rows) (*function)(batch_of(rows));
    // The arena may grow by the size of the weights, but eight more plans hold no copy.
    CHECK(allocations().live_bytes - with_one_plan < 2 * kWeightBytes);
    function.reset();
    CHECK(allocations().live_bytes - before < kWeightBytes / 8);
  }
}

TEST_CASE("shared constants change no bit, whichever shapes and functions came before") {
  for (const auto& [name, model] : frozen_models()) {
    INFO(name);
    const Tensor alone = compile_frozen(model)(batch_of(5))[0];
    const Function other_weights = compile_frozen(model, 7);
    CHECK_FALSE(identical(other_weights(batch_of(5))[0], alone));
    const Function function = compile_frozen(model);
    function(batch_of(1));
    function(batch_of(8));
    CHECK(identical(function(batch_of(5))[0], alone));
  }
}

TEST_CASE("a new shape does not pack weights again") {
  const Function function = compile_frozen(by_transposed);
  function(batch_of(9));
  const std::size_t before = allocations().bytes;
  function(batch_of(8));
  CHECK(allocations().bytes - before < kWeightBytes / 2);
}

TEST_CASE("threads that plan at once get the same constants") {
  const Function function = compile_frozen(in_a_scan);
  std::vector<Tensor> results(4);
  on_threads(4, [&](int i) { results[i] = function(batch_of(1 + i))[0]; });
  for (std::size_t i = 0; i < results.size(); ++i)
    CHECK(identical(results[i], compile_frozen(in_a_scan)(batch_of(1 + i))[0]));
}

}  // namespace
}  // namespace dodiff::testing
