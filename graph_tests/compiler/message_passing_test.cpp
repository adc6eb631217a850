#include <cmath>
#include <limits>

#include "compiler/model.hpp"
#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kNodes = 300;
constexpr std::int64_t kEdges = 7001;
constexpr std::int64_t kFeatures = 40;
constexpr double kInfinite = std::numeric_limits<double>::infinity();

// Some indices count from the end. The rows 200 to 249 are never picked.
Tensor edge_ends(std::int64_t seed, DType dtype = int64) {
  return Tensor::uniform(int64, {kEdges}, seed, -50, 200).cast(dtype);
}

struct GraphNetwork : Model {
  Variable h = input({kNodes, kFeatures});
  Variable from = graph.constant(edge_ends(1));
  Variable to = graph.constant(edge_ends(2, int32));

  Variable collected(const Variable& messages) const { return scatter_add(h, to, messages); }
};

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.to_vector<double>(), [](double value) { return std::isfinite(value); });
}

TEST_CASE("a dense layer on gathered rows multiplies each row once", "[passes]") {
  const bool is_transposed = GENERATE(false, true);
  const bool has_edge_features = GENERATE(false, true);
  GraphNetwork network;
  Variables parts{gather(network.h, network.from), gather(network.h, network.to)};
  if (has_edge_features) parts.insert(parts.begin() + 1, network.input({kEdges, 3}));
  const std::int64_t depth = (2 * kFeatures) + (has_edge_features ? 3 : 0);
  const Variable w = network.input(is_transposed ? Sizes{kFeatures, depth} : Sizes{depth, kFeatures});
  const Variable messages = tanh(matmul(concatenate(parts, 1), w, {.transpose_b = is_transposed}));
  const std::string plan = network.plan(network.with_gradients({network.collected(messages)}));
  INFO(plan);
  CHECK(occurrences(plan, "[7001, " + std::to_string(depth) + "]") == 0);
  CHECK(occurrences(plan, " scatter_add ") == 0);
  // Constant folding may have grouped some indices.
  CHECK(occurrences(plan, " group_indices ") <= 2);
  CHECK(occurrences(plan, " sum_groups ") == 3);
}

TEST_CASE("a scatter of gathered and weighted rows stores none of them", "[passes]") {
  const std::int64_t heads = GENERATE(0, 1, 4);
  GraphNetwork network;
  Variable rows = gather(network.h, network.from);
  if (heads > 0) {
    const Variable weights = network.graph.constant(Tensor::uniform(float64, {kEdges, heads, 1}, 3));
    rows = reshape(reshape(rows, {kEdges, heads, -1}) * weights, {kEdges, kFeatures});
  }
  const std::string plan = network.plan(network.with_gradients({network.collected(rows)}));
  INFO(plan);
  CHECK(occurrences(plan, " sum_groups ") == 2);
  CHECK(occurrences(plan, "[7001, 40]") + occurrences(plan, "[7001, 4, 10]") == 0);
}

TEST_CASE("weights of any shape keep their meaning and their gradient in a large scatter", "[passes]") {
  const Sizes sizes = GENERATE(Sizes{kEdges, 1, 1}, Sizes{kEdges, 4, 1}, Sizes{kEdges, 1, 10}, Sizes{4, 1}, Sizes{});
  GraphNetwork network;
  const Variable rows = reshape(gather(network.h, network.from), {kEdges, 4, 10}) * network.input(sizes);
  network.plan(network.with_gradients({network.collected(reshape(rows, {kEdges, kFeatures}))}));
}

TEST_CASE("a graph network with named sizes groups its edges only if they outnumber its nodes", "[passes]") {
  const Graph graph;
  const Variables inputs{graph.placeholder("h", float64, {"nodes", kFeatures}),
                         graph.placeholder("from", int64, {"edges"}), graph.placeholder("to", int64, {"edges"})};
  const Variable w = graph.parameter("w", Tensor::uniform(float64, {2 * kFeatures, kFeatures}, 1, -0.2, 0.2));
  const Variable ends = concatenate({gather(inputs[0], inputs[1]), gather(inputs[0], inputs[2])}, 1);
  const Variable y = scatter_add(inputs[0], inputs[2], tanh(matmul(ends, w)));
  Variables outputs = grad(y, {inputs[0], w}, y);
  outputs.push_back(y);
  const Function function = compile(inputs, outputs);
  for (const auto& [nodes, edges] : {std::pair(300, kEdges), {411, 5003}, {9000, 4500}}) {
    const std::vector values{Tensor::uniform(float64, {nodes, kFeatures}, 2), edge_ends(3).rows(0, edges),
                             edge_ends(4).rows(0, edges)};
    const std::vector<Tensor> results = function(values);
    CHECK(close(results, compile(inputs, outputs, {}, {.optimize = false})(values), 1e-10));
    CHECK(same_bits(results, compile(inputs, outputs)(values)));
    const std::string plan = function.describe_plan({values[0].type(), values[1].type(), values[2].type()});
    CHECK(occurrences(plan, " sum_groups ") == (edges > nodes ? 3 : 0));
  }
}

TEST_CASE("a row that no edge picks has no part in a product", "[passes]") {
  GraphNetwork network;
  const Variable w = network.input({kFeatures, kFeatures});
  const Variable messages = tanh(matmul(gather(network.h, network.from), w));
  const Function function = compile(network.inputs, grad(sum(messages), network.inputs));
  network.values[0].data<double>()[220 * kFeatures] = kInfinite;
  CHECK(is_finite(function(network.values)[1]));
  *network.values[1].data<double>() = kInfinite;
  CHECK(is_finite(function(network.values)[0].rows(200, 250)));
}

TEST_CASE("a weight of zero stops an infinite gradient in a large scatter", "[passes]") {
  GraphNetwork network;
  const Variable weights = network.graph.constant(Tensor::zeros(float64, {kEdges, 1}));
  const Variable y = scatter_add(zeros_like(network.h), network.to, gather(network.h, network.from) * weights);
  const Variable infinite = network.graph.constant(Tensor::full(float64, {kNodes, kFeatures}, kInfinite));
  CHECK(is_finite(compile(network.inputs, {grad(y, network.h, infinite)})(network.values)[0]));
}

TEST_CASE("a large scatter keeps long sums accurate, and checks both lists of indices", "[passes]") {
  constexpr std::int64_t kTerms = 200'000;
  const Graph graph;
  const Variable table = graph.placeholder("table", float32, {3, 70});
  const Variable from = graph.placeholder("from", int64, {kTerms});
  const Variable to = graph.placeholder("to", int64, {kTerms});
  const Tensor tenths = Tensor::full(float32, {3, 70}, 0.1);
  const Tensor ones = Tensor::full(int64, {kTerms}, 1);
  const Tensor faulty = ones.clone();
  faulty.data<std::int64_t>()[kTerms / 2] = 3;
  for_each_instruction_set([&] {
    const Function function = compile({table, from, to}, {scatter_add(table, to, gather(table, from))});
    const Tensor sums = function(tenths, ones, ones)[0];
    CHECK(close(sums.rows(1, 2), Tensor::full(float32, {1, 70}, 0.1 * (kTerms + 1)), 1e-6));
    CHECK(identical(sums.rows(2, 3), tenths.rows(2, 3)));
    CHECK_THROWS_WITH(function(tenths, faulty, ones), says("index 3 is out of range"));
    CHECK_THROWS_WITH(function(tenths, ones, faulty), says("index 3 is out of range"));
  });
}

}  // namespace
}  // namespace dodiff::testing
