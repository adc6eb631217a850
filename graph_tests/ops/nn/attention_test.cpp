#include <limits>

#include "dodiff/dodiff.hpp"
#include "ops/support/lines.hpp"
#include "support/catch.hpp"

namespace dodiff::testing {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

TEST_CASE("attention on views of one tensor agrees with its formula over many panels", "[attention]") {
  const std::int64_t time = GENERATE(1, 64, 77, 150);
  const bool causal = GENERATE(false, true);
  const Graph graph;
  const Variable packed = graph.placeholder("packed", float64, {2, time, 3, 2, 9});
  const Variable heads = transpose(packed, {2, 0, 3, 1, 4});
  const Variable query = select(heads, 0, 0);
  const Variable key = select(heads, 0, 1);
  const Variable value = select(heads, 0, 2);
  const Variable mask = transpose(graph.constant(booleans({time, time})));
  const Variable times = arange(graph, time);
  const Variable seen = causal ? logical_and(mask, times <= expand_dims(times, 1)) : mask;

  const Variable fused = attention(query, key, value, {.causal = causal, .mask = mask});
  const Variable spelled = matmul(softmax(where(seen, matmul(query, key, {.transpose_b = true}) / 3, kMasked)), value);
  const Variable cotangent = graph.constant(reals({2, 2, time, 9}));
  const Results results = compile({packed}, {fused, spelled, grad(fused, packed, cotangent),
                                             grad(spelled, packed, cotangent)})(reals({2, time, 3, 2, 9}));
  CHECK(worst_error(results[0], results[1]) < 1e-13);
  CHECK(worst_error(results[2], results[3]) < 1e-12);
}

TEST_CASE("a query that sees no key gives zeros", "[attention]") {
  const Graph graph;
  const Variable query = graph.parameter("query", reals({2, 3}));
  const Variable value = graph.constant(Tensor({2, 1}, Line{5, 7}));
  for (const Tensor& mask :
       {Tensor({2, 2}, Line{0, 0, 0, 1}).cast(boolean), Tensor({2, 2}, Line{kMasked, kMasked, kMasked, 0})}) {
    const Variable y = attention(query, query, value, {.mask = graph.constant(mask)});
    const Variable slope = grad(y, query);
    CHECK(worst_error(eval(y), Line{0, 7}) < 1e-15);
    CHECK(worst_error(eval(slope), Line(6, 0)) < 1e-14);
    CHECK(worst_error(eval(grad(slope, query)), Line(6, 0)) < 1e-14);
  }
  const Variable none = graph.constant(reals({0, 3}));
  CHECK(worst_error(eval(attention(query, none, none)), Line(6, 0)) == 0);
}

TEST_CASE("attention's memory grows with the length, not its square", "[attention]") {
  const Variable x = Graph().placeholder("x", float32, {16384, 8});
  const Variable y = attention(x, x, x, {.causal = true});
  CHECK(compile({x}, {y, grad(y, x)}, {}, {.threads = 1}).peak_memory({x.type()}) < std::size_t{32} << 20U);
}

TEST_CASE("attention names what is wrong", "[attention]") {
  const Graph graph;
  const auto input = [&](const Shape& shape) { return graph.placeholder("", float32, shape); };
  const Variable x = input({"batch", 4, 3});
  CHECK_THROWS_WITH(attention(input({3}), x, x), says("axis of time"));
  CHECK_THROWS_WITH(attention(x, input({4, 2}), x), says("differ in their features"));
  CHECK_THROWS_WITH(attention(x, x, input({5, 3})), says("differ in length"));
  CHECK_THROWS_WITH(attention(x, x, x, {.mask = input({4, 3})}), says("4 queries by 4 keys"));
  CHECK_THROWS_WITH(attention(x, x, x, {.mask = cast(input({4, 4}), int32)}), says("must be bool"));
}

}  // namespace dodiff::testing
