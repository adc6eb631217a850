#include "compiler/model.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "function/allocations.hpp"

namespace dodiff::testing {
namespace {

TEST_CASE("a graph, its function and its plan take a few hundred bytes for each node", "[function]") {
  constexpr std::int64_t kLinks = 5000;
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {32});
  const std::int64_t before = allocations().live_bytes;
  Variable y = x;
  for (std::int64_t link = 0; link < kLinks; ++link) y = tanh(y * 1.01) + x;
  const Function function = compile({x}, {y, grad(y, x)});
  function(Tensor::zeros(float32, {32}));
  CHECK((allocations().live_bytes - before) / std::ssize(graph.nodes()) < 800);
}

TEST_CASE("a function that is scheduled in parts hands on values, views and results", "[function]") {
  Model model;
  const Variable x = model.input({6, 6});
  const Variable w = model.input({6, 6});
  // These are made at the start, and read in every part or only at the end.
  const Variable early = sin(x);
  const Variable turned = transpose(cos(w));
  const Variable corner = slice(exp(x), 1, 3);
  Variables results{early, transpose(early), x};
  Variable y = x;
  for (std::size_t link = 0; link < compiler::tuning::kMostTasksAtOnce / 4; ++link) {
    y = (tanh(y * 0.9) * turned) + early;
    if (link % 97 == 0) y = matmul(reshape(reshape(transpose(y), {36}), {6, 6}), w);
    if (link % 501 == 0) results.push_back(sum(y, 0));
  }
  results.push_back(y + sum(corner));
  results.push_back(reshape(turned, {36}));
  model.plan(model.with_gradients(results));
}

TEST_CASE("a fed constant's value does not outlive it in the nodes that a pass copies", "[function]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {6});
  const Variable count = graph.constant(Tensor::scalar(std::int64_t{2}));
  const Function function = compile({x, count}, {(count * count) + count});
  CHECK(function(Tensor::zeros(float32, {6}), Tensor::scalar(std::int64_t{3}))[0].item<std::int64_t>() == 12);
}

}  // namespace
}  // namespace dodiff::testing
