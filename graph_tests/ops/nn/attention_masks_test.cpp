#include "dodiff/dodiff.hpp"
#include "ops/table/op_table.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"

namespace dodiff::testing {

TEST_CASE("causal attention over a cache gives the last rows of attention over the whole sequence", "[attention]") {
  const std::int64_t keys = GENERATE(5, 150, 300);
  const std::int64_t queries = keys * GENERATE(1, 3) / 5;
  const Graph graph;
  const Variable x = graph.placeholder("x", float64, {2, "time", 3});
  const auto last = [&](const Variable& rows) { return slice(rows, keys - queries, keys, 1); };
  const Variable cached = attention(last(x), x, x, {.causal = true});
  const Variable whole = last(attention(x, x, x, {.causal = true}));
  const Variable cotangent = graph.constant(reals({2, queries, 3}));
  const Results results =
      compile({x}, {cached, whole, grad(cached, x, cotangent), grad(whole, x, cotangent)})(reals({2, keys, 3}));
  CHECK(close(results[0], results[1]));
  CHECK(close(results[2], results[3]));
}

TEST_CASE("a causal mask is aligned as asked, and as it was in files that do not say", "[attention]") {
  const Graph graph = load(source_path("graph_tests/formats/samples/causal_attention_v1.json"));
  const auto number = [](const Variable& y) { return eval(y).item<float>(); };
  CHECK(number(graph["single"]) == 3);
  CHECK(number(graph["heads"]) == 3);
  const Variable q = graph["q"];
  const Variable k = graph["k"];
  const Variable v = graph["v"];
  const MultiHeadWeights weights{
      .query = graph["one"], .key = graph["one"], .value = graph["one"], .output = graph["one"]};
  CHECK(number(attention(q, k, v, {.causal = true})) == Approx(7));
  CHECK(number(multi_head_attention(q, k, v, weights, {.causal = true})) == Approx(7));
  CHECK(number(attention(q, k, v, {.causal = true, .alignment = CausalAlignment::first_key})) == 3);
  CHECK(number(multi_head_attention(q, k, v, weights, {.causal = true, .alignment = CausalAlignment::first_key})) == 3);
}

TEST_CASE("a mask's batch axis never lands on the heads", "[attention]") {
  const bool is_projected = GENERATE(false, true);
  // Two heads attend under a mask of three axes, which must act as it does with an axis of size 1 added at `added`.
  const auto acts_as = [&](Dim batch, Dim size, std::int64_t samples, std::int64_t masks, std::int64_t added) {
    const Graph graph;
    const Variable x = graph.placeholder("x", float64, {batch, 4, 2});
    const Variable mask = graph.placeholder("mask", float64, {size, 4, 4});
    const Variable w = graph.constant(reals({2, 2}));
    const Variable heads = stack({x, -x}, 1);
    const auto under = [&](const Variable& given) {
      if (!is_projected) return attention(heads, heads, heads, {.mask = given});
      return multi_head_attention(x, x, x, {.query = w, .key = w, .value = w, .output = w},
                                  {.heads = 2, .mask = given});
    };
    const Results results = compile({x, mask}, {under(mask), under(expand_dims(mask, added))})(reals({samples, 4, 2}),
                                                                                               reals({masks, 4, 4}));
    return close(results[0], results[1]);
  };
  CHECK(acts_as("batch", "batch", 2, 2, 1));
  CHECK(acts_as(3, 3, 3, 3, 1));
  CHECK(acts_as(3, 2, 3, 2, 0));
  CHECK(acts_as(2, 1, 2, 1, 0));
  CHECK_THROWS_WITH(acts_as(2, 2, 2, 2, 1), says("each of 2 samples or for each of 2 heads"));
  CHECK_THROWS_WITH(acts_as("batch", 2, 2, 2, 1), says("each of batch samples"));
}

}  // namespace dodiff::testing
