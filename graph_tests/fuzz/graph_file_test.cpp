#include "base/message.hpp"
#include "dodiff/compile.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/io.hpp"
#include "dodiff/op.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {
namespace {

// A graph file with the float32 placeholder "x".
Graph loaded(const std::string& shape, const std::string& ops = {}) {
  return from_json(message(R"({{"format": "dodiff", "version": 1, "ops": [{}],
    "variables": [{{"name": "x", "kind": "placeholder", "dtype": "float32", "shape": {}}}]}})",
                           ops, shape));
}

}  // namespace

TEST_CASE("no variable has sizes beyond any memory", "[findings]") {
  CHECK_THROWS_WITH(loaded("[9223372036854775807]"), says("too large"));
  CHECK_THROWS_WITH(loaded(R"(["batch", 4294967296, 4294967296])"), says("[batch, 4294967296, 4294967296] is too"));
  CHECK_THROWS_WITH(loaded("[2]", R"({"op": "pad", "inputs": ["x"], "outputs": ["y"],
                                      "attrs": {"pads": [0, 9223372036854775000]}})"),
                    says("too large"));
}

TEST_CASE("the largest tensor leaves room for a kernel's arithmetic on sizes", "[findings]") {
  const std::string svd = R"({"op": "svd", "inputs": ["x"], "outputs": ["u", "s", "vt"]})";
  CHECK_THROWS_WITH(loaded("[281474976710657, 1]", svd), says("too large"));
  const Graph graph = loaded("[281474976710656, 1]", svd);
  CHECK_THAT(compile({graph["x"]}, {graph["u"]}).describe_plan({graph["x"].type()}), says("svd"));
}

TEST_CASE("a transposed convolution is planned without a visit to each tap that misses its result", "[findings]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"batch", 1, 2});
  const Variable weights = graph.placeholder("weights", float32, {1, 1, 2'147'483'647});
  const Variable y = apply_op("conv", {x, weights}, {{"strides", Sizes{2'147'483'647}}, {"same", true}});
  const Function backward = compile({x, weights}, {grad(y, x)});
  // With such visits, this many plans would outlast the suite's time limit.
  for (int batch = 1; batch <= 500; ++batch) {
    CHECK_THAT(backward.describe_plan({{.dtype = float32, .shape = {batch, 1, 2}}, weights.type()}), says("conv"));
  }
}

TEST_CASE("tile takes the most axes, with repeats that are fed", "[findings]") {
  const Graph graph;
  const Variable repeats = graph.placeholder("repeats", int64, {kMaxRank});
  const Variable y = apply_op("tile", {graph.constant(Tensor({2, 2}, Sizes{1, 2, 3, 4}))}, {{"repeats", repeats}});
  Sizes counts(kMaxRank, 1);
  counts.front() = counts.back() = 2;
  const Tensor tiled = compile({repeats}, {y})(Tensor({kMaxRank}, counts))[0];
  CHECK(tiled.rank() == kMaxRank);
  CHECK(tiled.to_vector<std::int64_t>() == Sizes{1, 2, 1, 2, 3, 4, 3, 4, 1, 2, 1, 2, 3, 4, 3, 4});
}

}  // namespace dodiff::testing
